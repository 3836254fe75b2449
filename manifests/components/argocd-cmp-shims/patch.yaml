apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    spec:
      initContainers:
        # Named so that it stays in front.
        - name: tailbound-cmp
        - name: tailbound-cmp-install
          image: tailbound:0.2.0
          args: [install, /opt/tailbound, --dry-run=false, --shim=helm, --shim=kustomize, --shim=helmfile, --if-present]
          volumeMounts:
            - {name: tailbound-cmp-bin, mountPath: /opt/tailbound}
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
        # Named so that it becomes the first, and the plugin the second.
        - name: argocd-repo-server
      volumes:
        - {name: tailbound-cmp-bin, emptyDir: {}}
