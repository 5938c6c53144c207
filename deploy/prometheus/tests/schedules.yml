rule_files: [../rules/schedules.yml]
evaluation_interval: 1m
tests:
  - name: The only server dies before a window that is due after an hour.
    interval: 1m
    input_series:
      - series: nightcrew_schedule_due_timestamp_seconds{instance="a", mission="m"}
        values: 3600x10 stale
      - series: nightcrew_schedule_failing{instance="a", mission="m"}
        values: 0x10 stale
    alert_rule_test:
      - {eval_time: 15m, alertname: NightcrewMissionNotServed}
      - eval_time: 25m
        alertname: NightcrewMissionNotServed
        exp_alerts:
          - exp_labels: {severity: warning, mission: m}
            exp_annotations:
              summary: Nothing serves m.
              description: "Start `nightcrew serve` with its file. If it is retired, silence this."
      - {eval_time: 70m, alertname: NightcrewRunMissed}
      - eval_time: 80m
        alertname: NightcrewRunMissed
        exp_alerts:
          - exp_labels: {severity: warning, mission: m}
            exp_annotations:
              summary: A window of m is due and has not started.
              description: "No `serve` is running, or an earlier run is. See `nightcrew windows`."

  - name: One of two servers dies, and the other starts the window, which fails.
    interval: 1m
    input_series:
      - series: nightcrew_schedule_due_timestamp_seconds{instance="a", mission="m"}
        values: 3600x10 stale
      - series: nightcrew_schedule_failing{instance="a", mission="m"}
        values: 0x10 stale
      - series: nightcrew_schedule_due_timestamp_seconds{instance="b", mission="m"}
        values: 3600x59 90000x30
      - series: nightcrew_schedule_failing{instance="b", mission="m"}
        values: 0x69 1x20
      - series: nightcrew_schedule_due_timestamp_seconds{instance="b", mission="by-events"}
        values: +Inf +Inf
    alert_rule_test:
      - {eval_time: 80m, alertname: NightcrewRunMissed}
      - {eval_time: 80m, alertname: NightcrewMissionNotServed}
      - {eval_time: 65m, alertname: NightcrewScheduleFailing}
      - eval_time: 80m
        alertname: NightcrewScheduleFailing
        exp_alerts:
          - exp_labels: {severity: warning, mission: m}
            exp_annotations:
              summary: The latest window of m failed, or its file is broken.
              description: "`nightcrew windows` says why."

  - name: A run is submitted, and no process ever takes it.
    interval: 1m
    input_series:
      - series: nightcrew_schedule_oldest_window_age_seconds{instance="a", mission="m"}
        values: 42600+60x20
    alert_rule_test:
      - {eval_time: 5m, alertname: NightcrewWindowStuck}
      - eval_time: 15m
        alertname: NightcrewWindowStuck
        exp_alerts:
          - exp_labels: {severity: warning, mission: m}
            exp_annotations:
              summary: A window of m has been open for 12 hours.
              description: "`nightcrew windows` names its run, and `nightcrew status` what it waits for."
