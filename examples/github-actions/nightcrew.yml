# Copy this to .github/workflows/. nightcrew's docs/guides/github-actions.md explains it.
name: nightcrew

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions: {}

# Two jobs at once would each go on from the same state.
concurrency:
  group: nightcrew
  cancel-in-progress: false

defaults:
  run:
    shell: bash

jobs:
  mission:
    runs-on: ubuntu-24.04
    timeout-minutes: 330
    permissions:
      contents: write
      pull-requests: write
      checks: read
      statuses: read
    env:
      # What `--fresh` has set aside would otherwise stay in the cache for 30 days.
      NIGHTCREW_KEEP: 7d
    steps:
      - uses: actions/checkout@v5
        with:
          # A run that is resumed needs the commit that it began on.
          fetch-depth: 0
          persist-credentials: false

      - name: Set up the bus and the sandbox
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends bubblewrap nats-server python3-venv
          # AppArmor otherwise denies bubblewrap its namespaces. The machine lasts for one job.
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          bwrap --unshare-all --ro-bind / / true

      - name: Install nightcrew and the project's tools
        id: install
        env:
          SOURCE: ${{ vars.NIGHTCREW_SOURCE }}
        run: |
          python3 -m venv "$RUNNER_TEMP/nightcrew"
          "$RUNNER_TEMP/nightcrew/bin/pip" install --quiet \
            "${SOURCE:?Set the repository variable NIGHTCREW_SOURCE to git+https://HOST/PATH@COMMIT}"
          # Add here whatever else the mission's commands need.
          python3 -m venv "$RUNNER_TEMP/tools"
          "$RUNNER_TEMP/tools/bin/pip" install --quiet ruff pytest
          # The last of these comes first on PATH.
          printf '%s\n' "$RUNNER_TEMP/nightcrew/bin" "$RUNNER_TEMP/tools/bin" >> "$GITHUB_PATH"

      - name: Let git commit and push
        id: git
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          # This stores the variable's name, and not the token.
          git config "credential.$GITHUB_SERVER_URL.helper" \
            "!f() { echo username=x-access-token; echo \"password=\$GITHUB_TOKEN\"; }; f"

      - name: Restore the state
        id: restore
        uses: actions/cache/restore@v5
        with:
          path: |
            ~/.local/state/nightcrew/runs
            ~/.local/state/nightcrew/schedules
          # A cache cannot be changed, so each job saves a new one and restores the newest.
          key: nightcrew-state-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nightcrew-state-

      - name: Resume the run, or start the next
        id: run
        # Less than the job's, so that there is time to save the state.
        timeout-minutes: 300
        env:
          GITHUB_TOKEN: ${{ secrets.NIGHTCREW_TOKEN || github.token }}
          # For a mission with a model:
          # ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          # Start anew once the last run has ended, people have dealt with its result, and there
          # are new commits. On the first night there is no run, and `status` fails.
          fresh=()
          if last=$(nightcrew status --forge --json 2> /dev/null) &&
            jq --exit-status --arg commit "$(git rev-parse HEAD)" '
              (.status | IN("succeeded", "incomplete", "cancelled", "refused"))
              and (.head == .base or .pull_requests != [])
              and all(.pull_requests[]; .state | IN("merged", "closed"))
              and .base != $commit' <<< "$last" > /dev/null
          then
            fresh=(--fresh)
          fi
          # With exec, the signal of a cancelled job reaches nightcrew.
          exec nightcrew run "${fresh[@]}"

      - name: Save the state
        if: always() && steps.restore.outcome == 'success'
        uses: actions/cache/save@v5
        with:
          path: |
            ~/.local/state/nightcrew/runs
            ~/.local/state/nightcrew/schedules
          key: nightcrew-state-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Show the report
        id: report
        if: always() && steps.run.outcome != 'skipped'
        run: nightcrew report >> "$GITHUB_STEP_SUMMARY"
