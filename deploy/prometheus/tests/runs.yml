# promtool test rules deploy/prometheus/tests/*.yml
# Instances a and b are planners. Each test lists every alert that fires, so the rest do not.
rule_files: [../rules/runs.yml]
tests:
  - name: only a running run with no progress is stalled
    interval: 1m
    input_series:
      - {series: 'nightcrew_run_log_sequence{instance="a",run="stuck"}', values: 1x60}
      - {series: 'nightcrew_run_status{instance="a",run="stuck",status="running"}', values: 1x60}
      - {series: 'nightcrew_last_progress_timestamp_seconds{instance="a",run="stuck"}', values: 0x60}
      - {series: 'nightcrew_run_log_sequence{instance="a",run="asks"}', values: 1x60}
      - {series: 'nightcrew_run_status{instance="a",run="asks",status="running"}', values: 0x60}
      - {series: 'nightcrew_run_status{instance="a",run="asks",status="waiting"}', values: 1x60}
      - {series: 'nightcrew_last_progress_timestamp_seconds{instance="a",run="asks"}', values: 0x60}
      - {series: 'nightcrew_run_log_sequence{instance="a",run="rests"}', values: 1x60}
      - {series: 'nightcrew_run_status{instance="a",run="rests",status="running"}', values: 0x60}
      - {series: 'nightcrew_run_status{instance="a",run="rests",status="paused"}', values: 1x60}
      - {series: 'nightcrew_last_progress_timestamp_seconds{instance="a",run="rests"}', values: 0x60}
      # It goes well on b, while a still exports what it last knew.
      - {series: 'nightcrew_run_log_sequence{instance="a",run="moved"}', values: 1x60}
      - {series: 'nightcrew_run_status{instance="a",run="moved",status="running"}', values: 1x60}
      - {series: 'nightcrew_last_progress_timestamp_seconds{instance="a",run="moved"}', values: 0x60}
      - {series: 'nightcrew_run_log_sequence{instance="b",run="moved"}', values: 2+1x60}
      - {series: 'nightcrew_run_status{instance="b",run="moved",status="running"}', values: 1x60}
      - {series: 'nightcrew_last_progress_timestamp_seconds{instance="b",run="moved"}', values: 0+60x60}
    alert_rule_test:
      - {alertname: NightcrewRunStalled, eval_time: 40m}
      - alertname: NightcrewRunStalled
        eval_time: 50m
        exp_alerts:
          - exp_labels: {run: stuck, severity: warning}
            exp_annotations:
              summary: Run stuck is getting nowhere.
              description: "`nightcrew status` shows what its jobs are doing."

  - name: an alert says what a run waits for
    interval: 1m
    input_series:
      - {series: 'nightcrew_run_log_sequence{instance="a",run="down"}', values: 1x60}
      - {series: 'nightcrew_run_waiting{instance="a",run="down",cause="provider"}', values: 1x60}
      - {series: 'nightcrew_run_waiting{instance="a",run="down",cause="worker"}', values: 0x60}
      - {series: 'nightcrew_run_log_sequence{instance="a",run="slow"}', values: 1x60}
      - {series: 'nightcrew_run_waiting{instance="a",run="slow",cause="gate"}', values: 1x60}
      - {series: 'nightcrew_run_status{instance="a",run="slow",status="running"}', values: 1x60}
      - {series: 'nightcrew_last_progress_timestamp_seconds{instance="a",run="slow"}', values: 0x60}
    alert_rule_test:
      - {alertname: NightcrewRunWaiting, eval_time: 10m}
      - alertname: NightcrewRunWaiting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {run: down, cause: provider, severity: warning}
            exp_annotations:
              summary: "Run down has waited 15 minutes for this: provider."
              description: "`nightcrew status` says which job waits."
      - alertname: NightcrewRunStalled
        eval_time: 50m
        exp_alerts:
          - exp_labels: {run: slow, severity: warning}
            exp_annotations:
              summary: Run slow is getting nowhere.
              description: "It waits for this: gate. `nightcrew status` shows what its jobs are doing."

  - name: a budget is nearly spent only while the run can still use it
    interval: 1m
    input_series:
      - {series: 'nightcrew_run_log_sequence{instance="a",run="r"}', values: 1x3}
      - {series: 'nightcrew_run_status{instance="a",run="r",status="running"}', values: 1 1 0 0}
      - {series: 'nightcrew_run_status{instance="a",run="r",status="succeeded"}', values: 0 0 1 1}
      - {series: 'nightcrew_budget_used_ratio{instance="a",run="r",budget="usd"}', values: 0.8 0.95x2}
      - {series: 'nightcrew_budget_used_ratio{instance="a",run="r",budget="iterations"}', values: 1x3}
    alert_rule_test:
      - {alertname: NightcrewBudgetNearlySpent, eval_time: 0m}
      - alertname: NightcrewBudgetNearlySpent
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, budget: usd, severity: warning}
            exp_annotations:
              summary: Run r has used 90% of budget.usd.
              description: Raise it in the mission and resume, or let the run stop.
      - {alertname: NightcrewBudgetNearlySpent, eval_time: 2m}

  - name: the breaker's alert outlives its exporter, and ends when the run resumes elsewhere
    interval: 1m
    input_series:
      - {series: 'nightcrew_run_log_sequence{instance="a",run="r"}', values: 1 2 stale}
      - {series: 'nightcrew_breaker_open{instance="a",run="r"}', values: 0 1 stale}
      - {series: 'nightcrew_run_log_sequence{instance="b",run="r"}', values: _x8 3x4}
      - {series: 'nightcrew_breaker_open{instance="b",run="r"}', values: _x8 0x4}
    alert_rule_test:
      - {alertname: NightcrewBreakerOpen, eval_time: 0m}
      - alertname: NightcrewBreakerOpen
        eval_time: 7m
        exp_alerts:
          - exp_labels: {run: r, severity: critical}
            exp_annotations:
              summary: The circuit breaker has stopped run r.
              description: "`nightcrew status` gives the cause. Put it right, and resume."
      - {alertname: NightcrewBreakerOpen, eval_time: 9m}

  - name: a queue has no workers when there is no pod at all, and its jobs count once
    interval: 1m
    input_series:
      - {series: 'nightcrew_run_log_sequence{instance="a",run="r"}', values: 1x20}
      - {series: 'nightcrew_run_status{instance="a",run="r",status="running"}', values: 1x20}
      - {series: 'nightcrew_queue_depth{instance="a",run="r",queue="work"}', values: 500x20}
      - {series: 'nightcrew_run_log_sequence{instance="b",run="r"}', values: 2x20}
      - {series: 'nightcrew_run_status{instance="b",run="r",status="running"}', values: 1x20}
      - {series: 'nightcrew_queue_depth{instance="b",run="r",queue="work"}', values: 400x20}
      - {series: 'nightcrew_queue_depth{instance="b",run="r",queue="judge"}', values: 9x20}
      - {series: 'nightcrew_queue_depth{instance="b",run="r",queue="gate"}', values: 0x20}
      - {series: 'nightcrew_slots{instance="j",role="judge",queue="judge"}', values: 4x20}
      - {series: 'nightcrew_slots{instance="w",role="worker",queue="work"}', values: _x15 16x5}
    alert_rule_test:
      - {alertname: NightcrewQueueHasNoWorkers, eval_time: 5m}
      - alertname: NightcrewQueueHasNoWorkers
        eval_time: 12m
        exp_alerts:
          - exp_labels: {queue: work, severity: critical}
            exp_annotations:
              summary: 400 jobs wait on the work queue, and nothing serves it.
              description: Start a process of that role, or see why its pods do not start.
      - {alertname: NightcrewQueueHasNoWorkers, eval_time: 16m}

  - name: rejections count if they are many, and either rise or stay at most attempts
    interval: 1m
    input_series:
      - {series: 'nightcrew_rejections_total{instance="a",run="worse",cause="check"}', values: 0x30 2+2x20}
      - {series: 'nightcrew_attempt_duration_seconds_count{instance="a",run="worse"}', values: 0+3x50}
      - {series: 'nightcrew_rejections_total{instance="a",run="steady",cause="check"}', values: 0+2x50}
      - {series: 'nightcrew_attempt_duration_seconds_count{instance="a",run="steady"}', values: 0+4x50}
      - {series: 'nightcrew_rejections_total{instance="a",run="all",cause="check"}', values: 0+2x50}
      - {series: 'nightcrew_attempt_duration_seconds_count{instance="a",run="all"}', values: 0+2x50}
      - {series: 'nightcrew_rejections_total{instance="a",run="large",cause="check"}', values: 0x30 2+2x20}
      - {series: 'nightcrew_attempt_duration_seconds_count{instance="a",run="large"}', values: 0+100x50}
      # b takes over, and for five minutes both export the same old rejections.
      - {series: 'nightcrew_rejections_total{instance="a",run="moved",cause="check"}', values: 90x40 stale}
      - {series: 'nightcrew_attempt_duration_seconds_count{instance="a",run="moved"}', values: 99x40 stale}
      - {series: 'nightcrew_rejections_total{instance="b",run="moved",cause="check"}', values: _x35 90x15}
      - {series: 'nightcrew_attempt_duration_seconds_count{instance="b",run="moved"}', values: _x35 99x15}
    alert_rule_test:
      - {alertname: NightcrewRejectionsRising, eval_time: 2m}
      - alertname: NightcrewRejectionsRising
        eval_time: 44m
        exp_alerts:
          - exp_labels: {run: worse, severity: warning}
            exp_annotations:
              summary: Many attempts of run worse are refused.
              description: "`nightcrew logs` gives the reasons."
          - exp_labels: {run: all, severity: warning}
            exp_annotations:
              summary: Many attempts of run all are refused.
              description: "`nightcrew logs` gives the reasons."

  - name: every stop is told of, until somebody deals with it
    interval: 1m
    input_series:
      - {series: 'nightcrew_run_log_sequence{instance="a",run="key"}', values: 1x80 2x20}
      - {series: 'nightcrew_run_stopped{instance="a",run="key",kind="environment"}', values: 0x4 1x75 0x20}
      - {series: 'nightcrew_run_stop_info{instance="a",run="key",reason="It answered 401."}', values: _x5 1x75 stale}
      # A local run exits as it stops.
      - {series: 'nightcrew_run_log_sequence{instance="l",run="spent"}', values: 1x5 stale}
      - {series: 'nightcrew_run_stopped{instance="l",run="spent",kind="budget"}', values: 0x4 1 stale}
      - {series: 'nightcrew_run_log_sequence{instance="a",run="pause"}', values: 1x100}
      - {series: 'nightcrew_run_stopped{instance="a",run="pause",kind="pause"}', values: 1x80 0x20}
      - {series: 'nightcrew_run_log_sequence{instance="a",run="pilot"}', values: 1x100}
      - {series: 'nightcrew_run_stopped{instance="a",run="pilot",kind="pilot"}', values: 1x80 0x20}
      # Its planner is replaced while it waits.
      - {series: 'nightcrew_run_log_sequence{instance="a",run="asks"}', values: 1x30 stale}
      - {series: 'nightcrew_waits{instance="a",run="asks"}', values: 1x30 stale}
      - {series: 'nightcrew_run_log_sequence{instance="b",run="asks"}', values: _x33 1x47 2x20}
      - {series: 'nightcrew_waits{instance="b",run="asks"}', values: _x33 1x47 0x20}
      - {series: 'nightcrew_run_log_sequence{instance="a",run="short"}', values: 1x20 stale}
      - {series: 'nightcrew_run_status{instance="a",run="short",status="incomplete"}', values: 0x4 1x15 stale}
    alert_rule_test:
      - {alertname: NightcrewRunStopped, eval_time: 4m}
      - alertname: NightcrewRunStopped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {run: key, kind: environment, severity: critical}
            exp_annotations:
              summary: "Run key has stopped: environment."
              description: "It answered 401. `nightcrew status` says how to resume it."
          - exp_labels: {run: spent, kind: budget, severity: critical}
            exp_annotations:
              summary: "Run spent has stopped: budget."
              description: "`nightcrew status` says how to resume it."
      - {alertname: NightcrewRunStopped, eval_time: 85m}
      - {alertname: NightcrewRunLeftPaused, eval_time: 50m}
      - alertname: NightcrewRunLeftPaused
        eval_time: 70m
        exp_alerts:
          - exp_labels: {run: pause, kind: pause, severity: warning}
            exp_annotations:
              summary: Run pause has stood still for an hour, after a pause.
              description: Resume it or cancel it.
          - exp_labels: {run: pilot, kind: pilot, severity: warning}
            exp_annotations:
              summary: Run pilot has stood still for an hour, after a pilot.
              description: Resume it or cancel it.
      - alertname: NightcrewWaitingForAPerson
        eval_time: 34m
        exp_alerts:
          - exp_labels: {run: asks, severity: warning}
            exp_annotations:
              summary: Run asks waits for a person.
              description: "`nightcrew status` lists the approvals and questions."
      - {alertname: NightcrewWaitingForAPerson, eval_time: 85m}
      - {alertname: NightcrewRunFellShort, eval_time: 4m}
      - alertname: NightcrewRunFellShort
        eval_time: 10m
        exp_alerts:
          - exp_labels: {run: short, status: incomplete, severity: warning}
            exp_annotations:
              summary: Run short has ended as incomplete.
              description: "`nightcrew report` says what is left."

  - name: a fleet that has lost its planners says so
    interval: 1m
    input_series:
      - {series: 'nightcrew_slots{instance="a",role="planner",queue="plan"}', values: 4x10 stale}
      - {series: 'nightcrew_slots{instance="w",role="worker",queue="work"}', values: 16x20}
    alert_rule_test:
      - {alertname: NightcrewNoPlanner, eval_time: 10m}
      - alertname: NightcrewNoPlanner
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Workers or judges are up, but no planner is.
              description: No run is scheduled or exported. Start a planner.
