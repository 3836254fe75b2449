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
