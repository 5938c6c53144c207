# Two planners can export one run for a moment, and one of them is then out of date. So a gauge is
# taken from whichever has the higher nightcrew_run_log_sequence, and a counter is the greater of
# the two. Neither is ever summed across planners.
groups:
  - name: nightcrew-runs
    rules:
      - alert: NightcrewRunStalled
        # Longer than one command may take by default. Raise it with budget.command_time.
        expr: |
          max by (namespace, run) (
            time() - nightcrew_last_progress_timestamp_seconds > 45 * 60
            and on (job, instance, run) nightcrew_run_status{status="running"} == 1
            and on (job, instance, run) topk by (namespace, run) (1, nightcrew_run_log_sequence)
          )
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Run {{ $labels.run }} is getting nowhere."
          description: >-
            {{ with printf "nightcrew_run_waiting{namespace=%q,run=%q} == 1"
            $labels.namespace $labels.run | query }}It waits for this:
            {{ . | first | label "cause" }}. {{ end }}`nightcrew status` shows what its jobs are doing.

      - alert: NightcrewRunWaiting
        # A command or the gate may rightly take longer, and the alert above covers those.
        expr: |
          max by (namespace, run, cause) (
            nightcrew_run_waiting{cause!~"command|gate|person"} == 1
            and on (job, instance, run) topk by (namespace, run) (1, nightcrew_run_log_sequence)
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Run {{ $labels.run }} has waited 15 minutes for this: {{ $labels.cause }}."
          description: "`nightcrew status` says which job waits."

      - alert: NightcrewBudgetNearlySpent
        # A run in its last allowed iteration has used all of them, and is in no trouble.
        expr: |
          max by (namespace, run, budget) (
            nightcrew_budget_used_ratio{budget!="iterations"} >= 0.9
            and on (job, instance, run)
              nightcrew_run_status{status=~"running|waiting|paused|stopped"} == 1
            and on (job, instance, run) topk by (namespace, run) (1, nightcrew_run_log_sequence)
          )
        labels: {severity: warning}
        annotations:
          summary: "Run {{ $labels.run }} has used 90% of budget.{{ $labels.budget }}."
          description: "Raise it in the mission and resume, or let the run stop."

      - alert: NightcrewBreakerOpen
        # A local run exits when its breaker opens, so this looks back to its last scrape.
        expr: |
          max by (namespace, run) (
            last_over_time(nightcrew_breaker_open[15m]) == 1
            and on (job, instance, run)
              topk by (namespace, run) (1, last_over_time(nightcrew_run_log_sequence[15m]))
          )
        labels: {severity: critical}
        annotations:
          summary: "The circuit breaker has stopped run {{ $labels.run }}."
          description: "`nightcrew status` gives the cause. Put it right, and resume."

      - alert: NightcrewRunStopped
        # The breaker and a wait for a person have alerts of their own.
        expr: |
          max by (namespace, run, kind) (
            last_over_time(nightcrew_run_stopped{kind=~"budget|environment"}[15m]) == 1
            and on (job, instance, run)
              topk by (namespace, run) (1, last_over_time(nightcrew_run_log_sequence[15m]))
          )
        labels: {severity: critical}
        annotations:
          summary: "Run {{ $labels.run }} has stopped: {{ $labels.kind }}."
          description: >-
            {{ with printf "topk(1, timestamp(nightcrew_run_stop_info{namespace=%q,run=%q}))"
            $labels.namespace $labels.run | query }}{{ . | first | label "reason" }} {{ end -}}
            `nightcrew status` says how to resume it.

      - alert: NightcrewRunLeftPaused
        # Somebody asked for these stops, and may have forgotten them.
        expr: |
          max by (namespace, run, kind) (
            nightcrew_run_stopped{kind=~"pause|pilot"} == 1
            and on (job, instance, run) topk by (namespace, run) (1, nightcrew_run_log_sequence)
          )
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Run {{ $labels.run }} has stood still for an hour, after a {{ $labels.kind }}."
          description: "Resume it or cancel it."

      - alert: NightcrewWaitingForAPerson
        # It also fires while other tasks go on, since the run cannot end without the answer.
        expr: |
          max by (namespace, run) (
            last_over_time(nightcrew_waits[15m]) > 0
            and on (job, instance, run)
              topk by (namespace, run) (1, last_over_time(nightcrew_run_log_sequence[15m]))
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Run {{ $labels.run }} waits for a person."
          description: "`nightcrew status` lists the approvals and questions."

      - alert: NightcrewRunFellShort
        expr: |
          max by (namespace, run, status) (
            last_over_time(nightcrew_run_status{status=~"incomplete|refused"}[15m]) == 1
            and on (job, instance, run)
              topk by (namespace, run) (1, last_over_time(nightcrew_run_log_sequence[15m]))
          )
        labels: {severity: warning}
        annotations:
          summary: "Run {{ $labels.run }} has ended as {{ $labels.status }}."
          description: "`nightcrew report` says what is left."

      - alert: NightcrewQueueHasNoWorkers
        # With no pods there is no series to be zero, hence `unless`. The delay lets an autoscaler
        # start from none.
        expr: |
          sum by (namespace, queue) (
            nightcrew_queue_depth
            and on (job, instance, run) nightcrew_run_status{status="running"} == 1
            and on (job, instance, run) topk by (namespace, run) (1, nightcrew_run_log_sequence)
          ) > 0
          unless sum by (namespace, queue) (nightcrew_slots) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} jobs wait on the {{ $labels.queue }} queue, and nothing serves it."
          description: "Start a process of that role, or see why its pods do not start."

      - alert: NightcrewRejectionsRising
        # At least five in 15 minutes. They are over 60% of the attempts, or else over a quarter and
        # over twice as many as in the 15 minutes before. A codemod that hands every task on to a
        # model makes 50%.
        expr: |
          increase(max by (namespace, run) (sum without (cause) (nightcrew_rejections_total))[15m:1m])
            >= 5
            > increase(max by (namespace, run) (nightcrew_attempt_duration_seconds_count)[15m:1m]) * 0.6
          or
          increase(max by (namespace, run) (sum without (cause) (nightcrew_rejections_total))[15m:1m])
            >= 5
            > increase(max by (namespace, run) (nightcrew_attempt_duration_seconds_count)[15m:1m]) / 4
          unless
          increase(max by (namespace, run) (sum without (cause) (nightcrew_rejections_total))[15m:1m])
            <= 2 * increase(
              max by (namespace, run) (sum without (cause) (nightcrew_rejections_total))[15m:1m]
              offset 15m
            )
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Many attempts of run {{ $labels.run }} are refused."
          description: "`nightcrew logs` gives the reasons."

      - alert: NightcrewNoPlanner
        # Planners export the runs, so without one every alert above is blind.
        expr: |
          count by (namespace) (nightcrew_slots)
          unless count by (namespace) (nightcrew_slots{role="planner"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Workers or judges are up, but no planner is."
          description: "No run is scheduled or exported. Start a planner."
