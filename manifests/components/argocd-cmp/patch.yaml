apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
  labels:
    tailbound: argocd
spec:
  template:
    metadata:
      labels:
        tailbound: argocd
    spec:
      initContainers:
        - name: tailbound-cmp
          image: tailbound:0.2.0
          restartPolicy: Always
          env:
            - {name: TAILBOUND_LISTEN, value: "[::]:9848"}
            - {name: TAILBOUND_PRESET, value: argocd-cmp}
          volumeMounts:
            - {name: cmp-tmp, mountPath: /tmp}
          ports:
            - {name: tailbound-cmp, containerPort: 9848}
          startupProbe:
            httpGet: {path: /readyz, port: 9848}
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
