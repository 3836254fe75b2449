# Lets Prometheus reach the sidecars that `tailbound inject` added. Apply it in the generator's
# namespace, and only if a NetworkPolicy already selects the generator's pods, as those of Argo CD
# and Flux do. Alone, this one would close all their other ports.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tailbound
spec:
  podSelector:
    matchExpressions:
      - {key: tailbound, operator: Exists}
  ingress:
    # The generator's sidecar, and those of up to nine plugins.
    - from: [{namespaceSelector: {}}]
      ports: [{protocol: TCP, port: 9847, endPort: 9856}]
