# Instead of argo-cd.yaml on clusters before 1.29. Put your own image in place of `tailbound:0.2.0`.
# Helm replaces lists: if your values already set repoServer.initContainers or extraContainers,
# add these entries to yours.
repoServer:
  podLabels:
    tailbound: argocd
  initContainers:
    - name: tailbound-once
      image: &image tailbound:0.2.0
      args: [once]
      env: &env
        - {name: TAILBOUND_PRESET, value: argocd}
      volumeMounts: &mounts
        - {name: tmp, mountPath: /tmp}
        - {name: helm-working-dir, mountPath: /helm-working-dir}
      resources: &resources
        requests: {cpu: 10m, memory: 16Mi}
        limits: {cpu: 500m, memory: 64Mi}
      securityContext: &security
        runAsUser: 999
        runAsGroup: 999
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
  extraContainers:
    - name: tailbound
      image: *image
      env: *env
      volumeMounts: *mounts
      ports:
        - {name: tailbound, containerPort: 9847}
      resources: *resources
      securityContext: *security
