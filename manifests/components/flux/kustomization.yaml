# Adds tailbound to Flux's kustomize-controller and source-controller.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: patch.yaml
    target: {kind: Deployment, name: (kustomize|source)-controller}
  # The two call their temporary volume by different names.
  - target: {kind: Deployment, name: source-controller}
    patch: |-
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: tailbound}
      - {op: replace, path: /spec/template/spec/initContainers/0/volumeMounts/0/name, value: tmp}
  # Lets Prometheus in where upstream's policy is installed. A policy of our own would cut the
  # pod off where it is not.
  - target: {kind: NetworkPolicy, name: allow-scraping}
    patch: |-
      - op: add
        path: /spec/ingress/-
        value:
          from: [{namespaceSelector: {}}]
          ports: [{protocol: TCP, port: 9847}]
