# Every `serve` exports the same values, so none is summed. One that is dead exports nothing, and
# then Prometheus's memory of the last 14 days stands in for it.
groups:
  - name: nightcrew-schedules
    rules:
      - alert: NightcrewRunMissed
        expr: |
          time() - (
            max by (namespace, mission) (nightcrew_schedule_due_timestamp_seconds)
            or max by (namespace, mission) (
              last_over_time(nightcrew_schedule_due_timestamp_seconds[14d])
            )
          ) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: "A window of {{ $labels.mission }} is due and has not started."
          description: "No `serve` is running, or an earlier run is. See `nightcrew windows`."

      - alert: NightcrewMissionNotServed
        # Events have no time at which they are due, and a run that has started needs `serve` too.
        expr: |
          max by (namespace, mission) (last_over_time(nightcrew_schedule_failing[14d]))
          unless max by (namespace, mission) (nightcrew_schedule_failing)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Nothing serves {{ $labels.mission }}."
          description: "Start `nightcrew serve` with its file. If it is retired, silence this."

      - alert: NightcrewWindowStuck
        # On a fleet with no processes, nothing else exports the run. Raise it for longer runs.
        expr: max by (namespace, mission) (nightcrew_schedule_oldest_window_age_seconds) > 12 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A window of {{ $labels.mission }} has been open for 12 hours."
          description: "`nightcrew windows` names its run, and `nightcrew status` what it waits for."

      - alert: NightcrewScheduleFailing
        expr: max by (namespace, mission) (nightcrew_schedule_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The latest window of {{ $labels.mission }} failed, or its file is broken."
          description: "`nightcrew windows` says why."
