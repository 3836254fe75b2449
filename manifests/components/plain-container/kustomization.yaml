# For clusters before 1.29, which have no native sidecars. List it after the generator's component.
#
# The daemon becomes the last plain container, so that the generator stays the first. In its place
# an init container makes one pass, and that holds the generator back.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, labelSelector: tailbound}
    patch: |-
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: tailbound}
      - {op: remove, path: /spec/template/spec/initContainers/0/restartPolicy}
      - {op: remove, path: /spec/template/spec/initContainers/0/startupProbe}
      - {op: copy, from: /spec/template/spec/initContainers/0, path: /spec/template/spec/containers/-}
      - {op: remove, path: /spec/template/spec/initContainers/0/ports}
      - {op: replace, path: /spec/template/spec/initContainers/0/name, value: tailbound-once}
      - {op: add, path: /spec/template/spec/initContainers/0/args, value: [once]}
