# Values for the community argo-cd chart, if you cannot use `tailbound inject`: sidecar and shims.
# Copy these entries into your own values. Do not pass this as a second file: Helm would replace
# your lists with these. Put your own image in place of `tailbound:0.2.0`.
repoServer:
  podLabels:
    tailbound: argocd
  initContainers:
    - name: tailbound
      image: &image tailbound:0.2.0
      restartPolicy: Always
      env:
        - {name: TAILBOUND_PRESET, value: argocd}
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
    - name: tailbound-install
      image: *image
      args: [install, /opt/tailbound, --dry-run=false, --shim=git, --shim=helm, --shim=kustomize]
      volumeMounts:
        - {name: tailbound-bin, mountPath: /opt/tailbound}
      resources: *resources
      securityContext: *security
  # The chart has no value for the command, so `launch` cannot be used. If you or your image set
  # another PATH, write that one after `/opt/tailbound:`.
  env:
    - name: PATH
      value: /opt/tailbound:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
    - {name: TAILBOUND_PRESET, value: argocd}
  volumeMounts:
    - {name: tailbound-bin, mountPath: /opt/tailbound, readOnly: true}
  volumes:
    - {name: tailbound-bin, emptyDir: {}}
