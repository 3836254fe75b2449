# Adds the sidecar alone for a config management plugin whose /tmp is the volume `cmp-tmp`.
# It has a port of its own, so it can stand beside the `argocd` component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: patch.yaml
    target: {kind: Deployment, name: argocd-repo-server}
  # Lets Prometheus in where upstream's policy is installed. A policy of our own would cut the
  # pod off where it is not.
  - target: {kind: NetworkPolicy, name: argocd-repo-server-network-policy}
    patch: |-
      - op: add
        path: /spec/ingress/-
        value:
          from: [{namespaceSelector: {}}]
          ports: [{protocol: TCP, port: 9848}]
