apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    spec:
      initContainers:
        # Named so that it stays the first, where `plain-container` looks for it.
        - name: tailbound
          env:
            - {name: TAILBOUND_SHIMS, $patch: delete}
        - name: tailbound-install
          image: tailbound:0.2.0
          args: [install, /opt/tailbound, --dry-run=false, --shim=git, --shim=helm, --shim=kustomize]
          volumeMounts:
            - {name: tailbound-bin, mountPath: /opt/tailbound}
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
      containers:
        - name: argocd-repo-server
          env:
            - {name: TAILBOUND_PRESET, value: argocd}
          volumeMounts:
            - {name: tailbound-bin, mountPath: /opt/tailbound, readOnly: true}
      volumes:
        - {name: tailbound-bin, emptyDir: {}}
