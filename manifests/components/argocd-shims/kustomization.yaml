# Adds tailbound to Argo CD's repo-server, and puts shims in front of git, helm and kustomize.
# It includes the `argocd` component, so list it in that one's place.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../argocd
patches:
  - path: patch.yaml
    target: {kind: Deployment, name: argocd-repo-server}
  # The patch above has made the repo-server the first container. `launch` goes in front of its
  # `args`, so the image's tini stays PID 1. If the test fails, your repo-server is not started as
  # upstream's is: put these three words in front of its `command` instead.
  - target: {kind: Deployment, name: argocd-repo-server}
    patch: |-
      - {op: test, path: /spec/template/spec/containers/0/args/0, value: /usr/local/bin/argocd-repo-server}
      - {op: add, path: /spec/template/spec/containers/0/args/0, value: /opt/tailbound/tailbound}
      - {op: add, path: /spec/template/spec/containers/0/args/1, value: launch}
      - {op: add, path: /spec/template/spec/containers/0/args/2, value: "--"}
