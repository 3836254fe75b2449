# Lets Prometheus reach the sidecar. Apply it only if the operator has made a policy named
# NAME-repo-server-network-policy: alone, this one would cut the repo-server off.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tailbound
spec:
  podSelector:
    matchLabels: {tailbound: argocd}
  ingress:
    - from: [{namespaceSelector: {}}]
      ports: [{protocol: TCP, port: 9847}]
