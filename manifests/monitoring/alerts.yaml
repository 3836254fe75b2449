# Without the Prometheus Operator, all that follows `spec:` is a rule file.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: tailbound
spec:
  groups:
    - name: tailbound
      rules:
        - alert: TailboundDown
          expr: |-
            up{container=~"tailbound(-cmp)?"} == 0
            or (up == 0 and on (job, instance) last_over_time(tailbound_build_info[1d]))
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: tailbound in {{ $labels.namespace }}/{{ $labels.pod }} cannot be scraped.
            runbook: docs/monitoring.md#tailbounddown
        - alert: TailboundStalled
          expr: time() - tailbound_last_sweep_timestamp_seconds > 1800
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: tailbound in {{ $labels.namespace }}/{{ $labels.pod }} has not finished a sweep for 30 minutes.
            runbook: docs/monitoring.md#tailboundstalled
        - alert: TailboundDeletedCwd
          expr: tailbound_findings{reason="DeletedCwd"} > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: A process in {{ $labels.namespace }}/{{ $labels.pod }} stands in a deleted directory and needs a restart.
            runbook: docs/monitoring.md#tailbounddeletedcwd
        - alert: TailboundCannotRepair
          expr: tailbound_findings{reason=~"Forbidden|ReadOnlyFilesystem"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: tailbound in {{ $labels.namespace }}/{{ $labels.pod }} may not change its volume ({{ $labels.reason }}).
            runbook: docs/monitoring.md#tailboundcannotrepair
        - alert: TailboundOutputTooLarge
          expr: tailbound_findings{reason=~"RequestEntityTooLarge|Oversized|HardLinked"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Output in {{ $labels.namespace }}/{{ $labels.pod }} is too large and must not be cut ({{ $labels.reason }}).
            runbook: docs/monitoring.md#tailboundoutputtoolarge
        - alert: TailboundOutOfSpace
          expr: tailbound_findings{reason=~"InsufficientStorage|OverBudget"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A volume in {{ $labels.namespace }}/{{ $labels.pod }} is full or over its budget ({{ $labels.reason }}).
            runbook: docs/monitoring.md#tailboundoutofspace
        - alert: TailboundKernelLimit
          expr: tailbound_findings{reason=~"WatchLimit|TooManyOpenFiles"} > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: tailbound in {{ $labels.namespace }}/{{ $labels.pod }} has run out of watches or descriptors ({{ $labels.reason }}).
            runbook: docs/monitoring.md#tailboundkernellimit
        - alert: TailboundRestartingGenerator
          expr: increase(tailbound_repairs_total{kind="restart"}[1h]) > 2.5
          labels: {severity: warning}
          annotations:
            summary: tailbound restarted a process in {{ $labels.namespace }}/{{ $labels.pod }} three times within an hour.
            runbook: docs/monitoring.md#tailboundrestartinggenerator
        - alert: TailboundInternalError
          expr: increase(tailbound_errors_total{reason=~"InternalError|DataLoss"}[30m]) > 0
          labels: {severity: warning}
          annotations:
            summary: tailbound in {{ $labels.namespace }}/{{ $labels.pod }} met an unexpected error ({{ $labels.reason }}).
            runbook: docs/monitoring.md#tailboundinternalerror
