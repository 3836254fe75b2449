# Lets tailbound see which sealed clone the repo-server is stuck in, and open only that one.
#
# RISK: this is shared by the whole pod. Any container with the repo-server's uid and gid can then
# read its environment and its files through /proc, repository credentials included, and any with
# its uid can signal it. Do not use this with a plugin container that runs code you do not trust.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: patch.yaml
    target: {kind: Deployment, name: argocd-repo-server}
