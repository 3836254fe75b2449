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
          expr: tailbound_findings{reason=~"RequestEntityTooLarge|Oversized|HardLinked|Sparse"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Output in {{ $labels.namespace }}/{{ $labels.pod }} is too large and must not be cut ({{ $labels.reason }}).
            runbook: docs/monitoring.md#tailboundoutputtoolarge
        - alert: TailboundVolumeFillingUp
          expr: |-
            tailbound_volume_free_bytes / tailbound_volume_size_bytes < 0.1
            or (
              tailbound_volume_free_bytes / tailbound_volume_size_bytes < 0.4
              and predict_linear(tailbound_volume_free_bytes[30m], 3600) < 0
            )
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The volume of {{ $labels.dir }} in {{ $labels.namespace }}/{{ $labels.pod }} will soon be full.
            runbook: docs/monitoring.md#tailboundvolumefillingup
        - alert: TailboundOutOfSpace
          expr: tailbound_findings{reason=~"InsufficientStorage|OverBudget"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A volume in {{ $labels.namespace }}/{{ $labels.pod }} is full or over its budget ({{ $labels.reason }}).
            runbook: docs/monitoring.md#tailboundoutofspace
        - alert: TailboundShimBypassed
          expr: tailbound_findings{reason="ShimBypassed"} > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A generator in {{ $labels.namespace }}/{{ $labels.pod }} runs a tool without its shim.
            runbook: docs/monitoring.md#tailboundshimbypassed
        - alert: TailboundBrokenRepository
          expr: tailbound_findings{reason="BrokenRepository"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A repository in {{ $labels.namespace }}/{{ $labels.pod }} keeps failing.
            runbook: docs/monitoring.md#tailboundbrokenrepository
        - alert: TailboundArchiveGap
          expr: increase(tailbound_archive_gap_bytes_total[30m]) > 0
          labels: {severity: warning}
          annotations:
            summary: Output in {{ $labels.namespace }}/{{ $labels.pod }} was dropped without reaching the archive.
            runbook: docs/monitoring.md#tailboundarchivegap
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
          expr: increase(tailbound_errors_total{reason=~"InternalError|DataLoss|UnsafeWriter"}[30m]) > 0
          labels: {severity: warning}
          annotations:
            summary: tailbound in {{ $labels.namespace }}/{{ $labels.pod }} met an unexpected error ({{ $labels.reason }}).
            runbook: docs/monitoring.md#tailboundinternalerror
