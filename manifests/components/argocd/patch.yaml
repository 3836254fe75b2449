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
