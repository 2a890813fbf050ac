# For `promtool test rules`. Each case has a series that must fire and others, close to it, that must not.
rule_files: [../../../../deploy/prometheus-rules.yaml]

tests:
  - name: lag is judged by the rate, and counted once for two nimbuses
    interval: 1m
    input_series:
      - {series: 'topo_source_lag_records{job="topo",instance="a",topology="logs",component="slow",task="0"}', values: 4000x30}
      - {series: 'topo_source_lag_records{job="topo",instance="b",topology="logs",component="slow",task="0"}', values: 4000x30}
      - {series: 'topo_source_lag_records{job="topo",instance="a",topology="logs",component="slow",task="1"}', values: 1000x30}
      - {series: 'topo_task_acked_total{job="topo",instance="a",topology="logs",component="slow",task="0"}', values: 0+600x30}
      - {series: 'topo_task_acked_total{job="topo",instance="b",topology="logs",component="slow",task="0"}', values: 0+600x30}
      - {series: 'topo_source_lag_records{job="topo",instance="a",topology="logs",component="fast",task="0"}', values: 90000x30}
      - {series: 'topo_task_acked_total{job="topo",instance="a",topology="logs",component="fast",task="0"}', values: 0+60000x30}
    alert_rule_test:
      - {alertname: TopoSourceLagging, eval_time: 9m}
      - alertname: TopoSourceLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: topo, topology: logs, component: slow}
            exp_annotations: {summary: 'logs: slow is 5k records behind, over five minutes of work'}

  - name: dead letters fire when they are new, even before the first scrape
    interval: 1m
    input_series:
      - {series: 'topo_task_dead_letters_total{job="topo",topology="logs",component="parse",task="0"}', values: 0x20 1x40}
      - {series: 'topo_task_dead_letters_total{job="topo",topology="logs",component="old",task="0"}', values: 7x60}
      - {series: 'topo_task_dead_letters_total{job="topo",topology="logs",component="new",task="0"}', values: _x22 3x38}
    alert_rule_test:
      - {alertname: TopoDeadLetters, eval_time: 19m}
      - alertname: TopoDeadLetters
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: topo, topology: logs, component: parse}
            exp_annotations: {summary: 'logs: parse has dead-lettered tuples in the last 15 minutes'}
          - exp_labels: {severity: warning, job: topo, topology: logs, component: new}
            exp_annotations: {summary: 'logs: new has dead-lettered tuples in the last 15 minutes'}
      - {alertname: TopoDeadLetters, eval_time: 45m}

  - name: a loss fires until it is acknowledged
    interval: 1m
    input_series:
      - {series: 'topo_diagnosis{job="topo",topology="logs",component="bus",cause="lost_data"}', values: _x20 1x60 stale}
      - {series: 'topo_diagnosis{job="topo",topology="logs",component="parse",cause="failing"}', values: 1x90}
    alert_rule_test:
      - {alertname: TopoInputLost, eval_time: 19m}
      - alertname: TopoInputLost
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: critical, job: topo, topology: logs, component: bus}
            exp_annotations: {summary: 'logs: bus has lost data'}
      - {alertname: TopoInputLost, eval_time: 85m}

  - name: the verdict fires once for each topology, and not while it is only progressing
    interval: 1m
    input_series:
      - {series: 'topo_health{job="topo",instance="a",topology="down",state="unhealthy"}', values: 1x30}
      - {series: 'topo_health{job="topo",instance="b",topology="down",state="unhealthy"}', values: 1x30}
      - {series: 'topo_health{job="topo",topology="flaps",state="unhealthy"}', values: 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0}
      - {series: 'topo_health{job="topo",topology="flaps",state="degraded"}', values: 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1}
      - {series: 'topo_health{job="topo",topology="busy",state="progressing"}', values: 1x30}
      - {series: 'topo_health{job="topo",topology="busy",state="unhealthy"}', values: 0x30}
    alert_rule_test:
      - {alertname: TopoUnhealthy, eval_time: 1m}
      - alertname: TopoUnhealthy
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: topo, topology: down}
            exp_annotations: {summary: down is unhealthy, description: '`topo status down` says why, and what to do.'}
      - {alertname: TopoDegraded, eval_time: 14m}
      - alertname: TopoDegraded
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, job: topo, topology: flaps}
            exp_annotations: {summary: flaps is degraded, description: '`topo status flaps` says why, and what to do.'}

  - name: a crash loop fires once it has lasted, and an undone upgrade at once
    interval: 1m
    input_series:
      - {series: 'topo_diagnosis{job="topo",topology="loops",cause="crash_loop"}', values: 1x10}
      - {series: 'topo_diagnosis{job="topo",topology="old",cause="upgrade_undone"}', values: 1x10}
      - {series: 'topo_diagnosis{job="topo",topology="new",cause="on_trial"}', values: 1x10}
    alert_rule_test:
      - {alertname: TopoCrashLoop, eval_time: 1m}
      - alertname: TopoCrashLoop
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: topo, topology: loops}
            exp_annotations: {summary: 'loops: its workers die, or go back to a checkpoint, time after time'}
      - alertname: TopoUpgradeUndone
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, job: topo, topology: old}
            exp_annotations: {summary: 'old: an upgrade or a rebalance failed, and was undone'}

  - name: a stalled sink goes on firing when another nimbus takes over
    interval: 1m
    input_series:
      - {series: 'topo_diagnosis{job="topo",instance="a",topology="logs",component="hbase",cause="sink_outage"}', values: 1x3 stale}
      - {series: 'topo_diagnosis{job="topo",instance="b",topology="logs",component="hbase",cause="stuck"}', values: _x4 1x5}
      - {series: 'topo_diagnosis{job="topo",instance="a",topology="logs",component="search",cause="sink_outage"}', values: _x3 1 stale}
      - {series: 'topo_diagnosis{job="topo",instance="a",topology="logs",component="parse",cause="slow_bolt"}', values: 1x10}
    alert_rule_test:
      - {alertname: TopoSinkStalled, eval_time: 1m}
      - alertname: TopoSinkStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: topo, topology: logs, component: hbase}
            exp_annotations: {summary: 'logs: hbase is retrying an outage, or is stuck'}

  - name: a source is silent when all its tasks are, and it is meant to read
    interval: 1m
    input_series:
      - {series: 'topo_topology_active{job="topo",topology="logs"}', values: 1x30}
      - {series: 'topo_topology_active{job="topo",topology="paused"}', values: 0x30}
      - {series: 'topo_source_quiet_seconds{job="topo",topology="logs",component="bus",task="0"}', values: 0+60x30}
      - {series: 'topo_source_quiet_seconds{job="topo",topology="logs",component="files",task="0"}', values: 0+60x30}
      - {series: 'topo_source_quiet_seconds{job="topo",topology="logs",component="files",task="1"}', values: 1x30}
      - {series: 'topo_source_quiet_seconds{job="topo",topology="paused",component="bus",task="0"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: TopoSourceSilent, eval_time: 14m}
      - alertname: TopoSourceSilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: topo, topology: logs, component: bus}
            exp_annotations: {summary: 'logs: bus has read nothing for 20m 0s'}

  - name: a system is silent when its count stands still, or is gone after a restart
    interval: 1m
    input_series:
      - {series: 'topo_topology_active{job="topo",topology="logs"}', values: 1x60}
      - {series: 'topo_topology_active{job="topo",topology="paused"}', values: 0x60}
      - {series: 'topo_custom_total{job="topo",topology="logs",task="0",name="records.shop"}', values: 0+5x10 50x50}
      - {series: 'topo_custom_total{job="topo",topology="logs",task="0",name="records.mail"}', values: 0+5x10 stale}
      - {series: 'topo_custom_total{job="topo",topology="logs",task="0",name="records.web"}', values: 0+5x10 50x50}
      - {series: 'topo_custom_total{job="topo",topology="logs",task="1",name="records.web"}', values: 0+5x60}
      - {series: 'topo_custom_total{job="topo",topology="logs",task="0",name="misses"}', values: 0+5x10 50x50}
      - {series: 'topo_custom_total{job="topo",topology="paused",task="0",name="records.shop"}', values: 0+5x10 50x50}
    alert_rule_test:
      - {alertname: TopoSystemSilent, eval_time: 25m}
      - alertname: TopoSystemSilent
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, job: topo, topology: logs, system: shop}
            exp_annotations: {summary: 'logs: the system shop has sent no logs for 20 minutes'}
          - exp_labels: {severity: warning, job: topo, topology: logs, system: mail}
            exp_annotations: {summary: 'logs: the system mail has sent no logs for 20 minutes'}

  - name: a worker is down when no nimbus hears from it
    interval: 1m
    input_series:
      - {series: 'topo_worker_up{job="topo",instance="a",topology="logs",worker="0"}', values: 0x5}
      - {series: 'topo_worker_up{job="topo",instance="b",topology="logs",worker="0"}', values: 1x5}
      - {series: 'topo_worker_up{job="topo",instance="a",topology="logs",worker="1"}', values: 0x5}
      - {series: 'topo_topology_workers{job="topo",instance="a",topology="logs"}', values: 2x5}
      - {series: 'topo_topology_workers{job="topo",instance="a",topology="unplaced"}', values: 0x5}
    alert_rule_test:
      - alertname: TopoWorkerDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: topo, topology: logs, worker: "1"}
            exp_annotations: {summary: 'logs: a worker is not running'}
          - exp_labels: {severity: critical, job: topo, topology: unplaced}
            exp_annotations: {summary: 'unplaced: a worker is not running'}

  - name: event time is stalled after ten minutes
    interval: 1m
    input_series:
      - {series: 'topo_diagnosis{job="topo",topology="counts",cause="stalled_event_time",component="windows"}', values: 1x15}
    alert_rule_test:
      - {alertname: TopoEventTimeStalled, eval_time: 9m}
      - alertname: TopoEventTimeStalled
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: topo, topology: counts, component: windows}
            exp_annotations: {summary: 'counts: the windows and timers of windows wait for event time'}

  - name: checkpoints are late once they have stalled for ten minutes, whatever their interval
    interval: 1m
    input_series:
      - {series: 'topo_diagnosis{job="topo",topology="counts",cause="stalled_checkpoints"}', values: 1x15}
      - {series: 'topo_checkpoint_age_seconds{job="topo",topology="hourly"}', values: 0+60x15}
    alert_rule_test:
      - {alertname: TopoCheckpointsLate, eval_time: 9m}
      - alertname: TopoCheckpointsLate
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: topo, topology: counts}
            exp_annotations: {summary: 'counts cannot complete a checkpoint'}

  - name: metrics are missing when no target answers
    interval: 1m
    input_series:
      - {series: 'up{job="topo",instance="a"}', values: 0x20}
      - {series: 'up{job="topo",instance="b"}', values: 1x10 0x10}
    alert_rule_test:
      - {alertname: TopoMetricsMissing, eval_time: 9m}
      - alertname: TopoMetricsMissing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: 'No target of the job topo answers, so no other alert can fire'}
