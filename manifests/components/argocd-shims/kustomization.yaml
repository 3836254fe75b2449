# Adds tailbound to Argo CD's repo-server, and puts shims in front of git, helm and kustomize.
# It includes the `argocd` component, so list it in that one's place.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../argocd
patches:
  - path: patch.yaml
    target: {kind: Deployment, name: argocd-repo-server}
