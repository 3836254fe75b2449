apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller
  labels:
    tailbound: flux
spec:
  template:
    metadata:
      labels:
        tailbound: flux
    spec:
      initContainers:
        - name: tailbound
          image: tailbound:0.2.0
          restartPolicy: Always
          env:
            - {name: TAILBOUND_PRESET, value: flux}
          volumeMounts:
            - {name: temp, mountPath: /tmp}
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
            runAsUser: 65534
            runAsGroup: 65534
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
