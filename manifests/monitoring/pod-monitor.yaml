apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tailbound
spec:
  namespaceSelector: {any: true}
  selector:
    matchExpressions:
      - {key: tailbound, operator: Exists}
  podMetricsEndpoints:
    - port: tailbound
    - port: tailbound-cmp
    # The sidecars of further plugins: tailbound-cmp2 and so on.
    - relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_container_port_name], regex: "tailbound-cmp[0-9]+", action: keep}
