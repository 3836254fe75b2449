# For a Prometheus that finds pods by annotation. List it after the generator's component.
#
# The annotations name one port a pod, and Flux uses them for its own, so its pods are left out.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, labelSelector: "tailbound,tailbound!=flux"}
    patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: any
      spec:
        template:
          metadata:
            annotations:
              prometheus.io/scrape: "true"
              prometheus.io/port: "9847"
