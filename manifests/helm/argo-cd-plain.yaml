# Values for the community argo-cd chart on clusters before 1.29: the sidecar alone.
# Copy these entries into your own values. Do not pass this as a second file: Helm would replace
# your lists with these. Put your own image in place of `tailbound:0.2.0`.
repoServer:
  podLabels:
    tailbound: argocd
  initContainers:
    - name: tailbound-once
      image: &image tailbound:0.2.0
      args: [once]
      env: &env
        - {name: TAILBOUND_PRESET, value: argocd}
        - {name: TAILBOUND_SHIMS, value: "false"}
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
