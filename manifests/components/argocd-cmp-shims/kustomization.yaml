# Adds tailbound to a config management plugin, and puts shims in front of helm, kustomize and
# helmfile. It includes the `argocd-cmp` component, so list it in that one's place.
#
# The plugin must be the first container after the repo-server, and must be among your `resources`:
# kustomize applies your own `patches` only after its components.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../argocd-cmp
patches:
  - path: patch.yaml
    target: {kind: Deployment, name: argocd-repo-server}
  # The settings are flags, because a JSON patch cannot add to an `env` that may be missing.
  - target: {kind: Deployment, name: argocd-repo-server}
    patch: |-
      - {op: test, path: /spec/template/spec/containers/1/command/0, value: /var/run/argocd/argocd-cmp-server}
      - {op: add, path: /spec/template/spec/containers/1/command/0, value: /opt/tailbound/tailbound}
      - {op: add, path: /spec/template/spec/containers/1/command/1, value: launch}
      - {op: add, path: /spec/template/spec/containers/1/command/2, value: --preset=argocd-cmp}
      - {op: add, path: /spec/template/spec/containers/1/command/3, value: "--listen=[::]:9848"}
      - {op: add, path: /spec/template/spec/containers/1/command/4, value: "--"}
      - op: add
        path: /spec/template/spec/containers/1/volumeMounts/-
        value: {name: tailbound-cmp-bin, mountPath: /opt/tailbound, readOnly: true}
