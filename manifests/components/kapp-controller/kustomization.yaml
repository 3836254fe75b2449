# Adds tailbound to kapp-controller, and puts shims in front of its tools.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: patch.yaml
    target: {kind: Deployment, name: kapp-controller}
