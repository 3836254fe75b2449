# Without the Prometheus Operator, all that follows `spec:` is a rule file.
#
# Each alert carries its own runbook, so it needs no link. One fault fires one alert: series that
# one fault raises together are joined, and `unless` leaves out an alert whose cause has its own.
# A rule that reads ALERTS must come after the alert that it names.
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
            max without (container, endpoint, instance) (
              up{container=~"tailbound(-cmp[0-9]*)?"} == 0
              or (up == 0 and on (job, instance) last_over_time(tailbound_build_info[1d]))
            )
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: tailbound in {{ $labels.namespace }}/{{ $labels.pod }} cannot be scraped.
            runbook: >-
              If the container runs, a NetworkPolicy probably closes its port. Otherwise see `kubectl -n
              {{ $labels.namespace }} describe pod {{ $labels.pod }}`. Exit code 2 is a bad setting,
              which the log names.
        - alert: TailboundStalled
          expr: time() - tailbound_last_sweep_timestamp_seconds > 1800
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: tailbound in {{ $labels.namespace }}/{{ $labels.pod }} has not finished a sweep for 30 minutes.
            runbook: >-
              On a very large volume, set TAILBOUND_EXCLUDE or raise the CPU limit. If /healthz fails
              too, check the storage, then delete the pod.
        - alert: TailboundDeletedCwd
          expr: tailbound_findings{reason="DeletedCwd"} > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: A process in {{ $labels.namespace }}/{{ $labels.pod }} stands in a deleted directory and needs a restart.
            runbook: >-
              Delete the pod. Before that, `kubectl -n {{ $labels.namespace }} exec {{ $labels.pod }} -c
              {{ or $labels.container "tailbound" }} -- tailbound doctor` names the process.
        - alert: TailboundCannotRepair
          expr: tailbound_findings{reason=~"Forbidden|ReadOnlyFilesystem"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: tailbound in {{ $labels.namespace }}/{{ $labels.pod }} may not change its volume ({{ $labels.reason }}).
            runbook: >-
              The sidecar needs the generator's uid and gid, and a writable mount. For the path and the
              cure, run `kubectl -n {{ $labels.namespace }} exec {{ $labels.pod }} -c
              {{ or $labels.container "tailbound" }} -- tailbound doctor`.
        - alert: TailboundOutOfSpace
          expr: tailbound_findings{reason=~"InsufficientStorage|OverBudget"} > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A volume in {{ $labels.namespace }}/{{ $labels.pod }} is full or over its budget ({{ $labels.reason }}).
            runbook: >-
              Enlarge the volume or the budget. For what takes the space, run `kubectl -n
              {{ $labels.namespace }} exec {{ $labels.pod }} -c {{ or $labels.container "tailbound" }}
              -- tailbound doctor`.
        - alert: TailboundVolumeFillingUp
          expr: |-
            min without (container, dir, endpoint, instance) (
              tailbound_volume_free_bytes / tailbound_volume_size_bytes < 0.1
              or (
                tailbound_volume_free_bytes / tailbound_volume_size_bytes < 0.4
                and predict_linear(tailbound_volume_free_bytes[30m], 3600) < 0
              )
            )
            unless on (namespace, pod)
              ALERTS{alertname="TailboundOutOfSpace", alertstate="firing", reason="InsufficientStorage"}
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A volume in {{ $labels.namespace }}/{{ $labels.pod }} will soon be full.
            runbook: >-
              The metric tailbound_volume_free_bytes shows which one. Enlarge it, or set
              TAILBOUND_MIN_FREE so that idle caches go early.
        - alert: TailboundOutputTooLarge
          expr: tailbound_findings{reason=~"RequestEntityTooLarge|Oversized|HardLinked|Sparse"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Output in {{ $labels.namespace }}/{{ $labels.pod }} is too large and must not be cut ({{ $labels.reason }}).
            runbook: >-
              For the file, and the rule or limit that would settle it, run `kubectl -n
              {{ $labels.namespace }} exec {{ $labels.pod }} -c {{ or $labels.container "tailbound" }}
              -- tailbound doctor`.
        - alert: TailboundShimBypassed
          expr: tailbound_findings{reason="ShimBypassed"} > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A generator in {{ $labels.namespace }}/{{ $labels.pod }} runs a tool without its shim.
            runbook: >-
              /opt/tailbound must be first on the generator's PATH. If you want no shims, set
              TAILBOUND_SHIMS=false on the sidecar. For the tool, run `kubectl -n
              {{ $labels.namespace }} exec {{ $labels.pod }} -c {{ or $labels.container "tailbound" }}
              -- tailbound doctor`.
        # A git that Argo CD kills at a request's deadline also counts as lost, and is no fault.
        - alert: TailboundRunKilled
          expr: |-
            sum without (outcome, program) (
              increase(tailbound_shim_failures_total{outcome="killed"}[30m])
              or increase(tailbound_shim_failures_total{outcome="lost",program!="git"}[30m])
            ) > 0
          labels: {severity: warning}
          annotations:
            summary: A run of a tool in {{ $labels.namespace }}/{{ $labels.pod }} was killed, most likely for lack of memory.
            runbook: >-
              For the application, run `kubectl -n {{ $labels.namespace }} exec {{ $labels.pod }} -c
              {{ or $labels.container "tailbound" }} -- tailbound runs --by memory`. Then raise the
              generator's memory limit, or have it run fewer renders at once.
        - alert: TailboundBrokenRepository
          expr: |-
            tailbound_findings{reason="BrokenRepository"} > 0
            unless on (namespace, pod) tailbound_findings{reason=~"InsufficientStorage|ReadOnlyFilesystem"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A repository in {{ $labels.namespace }}/{{ $labels.pod }} keeps failing.
            runbook: >-
              For the repository, the cause and the cure, run `kubectl -n {{ $labels.namespace }} exec
              {{ $labels.pod }} -c {{ or $labels.container "tailbound" }} -- tailbound doctor`.
        - alert: TailboundArchiveGap
          expr: |-
            increase(tailbound_archive_gap_bytes_total[30m]) > 0
            unless on (namespace, pod)
              max_over_time(tailbound_findings{reason=~"InsufficientStorage|ReadOnlyFilesystem"}[30m]) > 0
          labels: {severity: warning}
          annotations:
            summary: Output in {{ $labels.namespace }}/{{ $labels.pod }} was dropped without reaching the archive.
            runbook: >-
              That output is gone. The sidecar's log has the file and the cause: check that
              TAILBOUND_ARCHIVE_DIR is writable and has space.
        - alert: TailboundKernelLimit
          expr: tailbound_findings{reason=~"WatchLimit|TooManyOpenFiles"} > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: tailbound in {{ $labels.namespace }}/{{ $labels.pod }} has run out of watches or descriptors ({{ $labels.reason }}).
            runbook: >-
              Sweeps still do the work, but later. For the limit to raise, run `kubectl -n
              {{ $labels.namespace }} exec {{ $labels.pod }} -c {{ or $labels.container "tailbound" }}
              -- tailbound doctor`.
        - alert: TailboundRestartingGenerator
          expr: |-
            increase(tailbound_repairs_total{kind="restart"}[1h]) > 2.5
            unless on (namespace, pod) ALERTS{alertname="TailboundDeletedCwd", alertstate="firing"}
          labels: {severity: warning}
          annotations:
            summary: tailbound restarted a process in {{ $labels.namespace }}/{{ $labels.pod }} three times within an hour.
            runbook: >-
              The sidecar's log names the working directory of the process. Find what keeps deleting it.
        - alert: TailboundInternalError
          expr: increase(tailbound_errors_total{reason=~"InternalError|DataLoss|UnsafeWriter"}[30m]) > 0
          labels: {severity: warning}
          annotations:
            summary: tailbound in {{ $labels.namespace }}/{{ $labels.pod }} met an unexpected error ({{ $labels.reason }}).
            runbook: >-
              The sidecar's log has the path and the cause.
