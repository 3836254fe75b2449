# Values for the community argo-cd chart, if you cannot use `tailbound inject`: the sidecar alone.
# Copy these entries into your own values. Do not pass this as a second file: Helm would replace
# your lists with these. Put your own image in place of `tailbound:0.2.0`.
repoServer:
  podLabels:
    tailbound: argocd
  initContainers:
    - name: tailbound
      image: tailbound:0.2.0
      restartPolicy: Always
      env:
        - {name: TAILBOUND_PRESET, value: argocd}
        - {name: TAILBOUND_SHIMS, value: "false"}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: helm-working-dir, mountPath: /helm-working-dir}
      ports:
        - {name: tailbound, containerPort: 9847}
      startupProbe:
        httpGet: {path: /readyz, port: 9847}
        periodSeconds: 1
        timeoutSeconds: 5
        failureThreshold: 600
      resources:
        requests: {cpu: 10m, memory: 16Mi}
        limits: {cpu: 500m, memory: 64Mi}
      securityContext:
        runAsUser: 999
        runAsGroup: 999
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
