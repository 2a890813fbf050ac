# Alerts for Topo. docs/cluster/metrics.md explains them; the thresholds are starting points.
#
# Every nimbus gives the same series, so each rule takes their maximum before it adds anything up.
groups:
  - name: topo
    rules:
      - record: component:topo_task_acked:rate5m
        expr: |
          sum by (job, topology, component) (
            max by (job, topology, component, task) (rate(topo_task_acked_total[5m])))

      - record: component:topo_source_lag_records:sum
        expr: |
          sum by (job, topology, component) (max by (job, topology, component, task) (topo_source_lag_records))

      # The verdict that `topo list` and the web page show. The other alerts say more of single causes.
      - alert: TopoUnhealthy
        expr: |
          max by (job, topology) (topo_health{state="unhealthy"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.topology }} is unhealthy'
          description: '`topo status {{ $labels.topology }}` says why, and what to do.'

      # A topology that goes back and forth between the two states may never set off the alert above.
      - alert: TopoDegraded
        expr: |
          max by (job, topology) (topo_health{state=~"degraded|unhealthy"}) == 1
          unless on (job, topology) ALERTS{alertname="TopoUnhealthy", alertstate="firing"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.topology }} is degraded'
          description: '`topo status {{ $labels.topology }}` says why, and what to do.'

      - alert: TopoCrashLoop
        expr: |
          max by (job, topology) (topo_diagnosis{cause=~"crash_loop|restore_loop"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.topology }}: its workers die, or go back to a checkpoint, time after time'

      - alert: TopoUpgradeUndone
        expr: |
          max by (job, topology) (topo_diagnosis{cause=~"upgrade_undone|switch_failed"})
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.topology }}: an upgrade or a rebalance failed, and was undone'

      - alert: TopoSourceLagging
        expr: |
          (component:topo_source_lag_records:sum > 1000) > 300 * component:topo_task_acked:rate5m
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.topology }}: {{ $labels.component }} is {{ $value | humanize }} records behind, over five minutes of work'

      # The second half catches letters that came before a worker's first scrape, which no increase shows.
      - alert: TopoDeadLetters
        expr: |
          max by (job, topology, component) (increase(topo_task_dead_letters_total[15m])) > 0
          or (max by (job, topology, component) (topo_task_dead_letters_total) > 0
            unless max by (job, topology, component) (topo_task_dead_letters_total offset 15m))
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.topology }}: {{ $labels.component }} has dead-lettered tuples in the last 15 minutes'

      # It fires until `topo acknowledge`, whatever becomes of the worker that counted the loss.
      - alert: TopoInputLost
        expr: |
          max by (job, topology, component) (topo_diagnosis{cause="lost_data"})
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.topology }}: {{ $labels.component }} has lost data'

      - alert: TopoSinkStalled
        expr: |
          max by (job, topology, component) (topo_diagnosis{cause=~"sink_outage|stuck"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.topology }}: {{ $labels.component }} is retrying an outage, or is stuck'

      - alert: TopoEventTimeStalled
        expr: |
          max by (job, topology, component) (topo_diagnosis{cause="stalled_event_time"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.topology }}: the windows and timers of {{ $labels.component }} wait for event time'

      - alert: TopoSourceSilent
        expr: |
          min by (job, topology, component) (topo_source_quiet_seconds) > 900
          and on (job, topology) topo_topology_active == 1
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.topology }}: {{ $labels.component }} has read nothing for {{ $value | humanizeDuration }}'

      # A system of the log pipeline. It stays silent when a restart has taken its counter away.
      - record: system:topo_records:active15m
        expr: |
          max by (job, topology, system) (
            label_replace(increase(topo_custom_total{name=~"records\\..+", name!="records.other"}[15m]), "system", "$1", "name", "records\\.(.+)")
          ) > bool 0

      - alert: TopoSystemSilent
        expr: |
          max_over_time(system:topo_records:active15m[1d]) == 1
          unless system:topo_records:active15m == 1
          and on (job, topology) topo_topology_active == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.topology }}: the system {{ $labels.system }} has sent no logs for 20 minutes'

      - alert: TopoWorkerDown
        expr: |
          max by (job, topology, worker) (topo_worker_up) == 0
          or max by (job, topology) (topo_topology_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.topology }}: a worker is not running'

      - alert: TopoCheckpointsLate
        expr: |
          max by (job, topology) (topo_diagnosis{cause="stalled_checkpoints"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.topology }} cannot complete a checkpoint'

      - alert: TopoMetricsMissing
        expr: |
          absent(up{job="topo"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No target of the job topo answers, so no other alert can fire
