# The kubelet stops a native sidecar when the generator ends, so the Job completes.
apiVersion: batch/v1
kind: Job
metadata:
  name: tailbound-example
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        tailbound: generic
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # tailbound must run as the generator's uid and gid.
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: tailbound
          image: tailbound:0.2.0
          restartPolicy: Always
          env:
            - {name: TAILBOUND_OUTPUT_DIRS, value: /data/output}
          volumeMounts:
            - {name: data, mountPath: /data}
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
          securityContext: &confined
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
        - name: tailbound-install
          image: tailbound:0.2.0
          args: [install, /opt/tailbound, --dry-run=false]
          volumeMounts:
            - {name: tailbound-bin, mountPath: /opt/tailbound}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {cpu: 500m, memory: 64Mi}
          securityContext: *confined
      containers:
        # A stand-in. Put your generator here.
        - name: generator
          image: busybox:1.37
          # `launch` puts tailbound on PATH. `exec` keeps the cause of a failure where `kubectl describe
          # pod` shows it. The kubelet divides 12 KiB among all containers of a pod, so with more
          # than these three, set TAILBOUND_SUMMARY_BYTES here to less than its 4Ki.
          command: [/opt/tailbound/tailbound, launch, --,
            tailbound, exec, --summary, /dev/termination-log, --, sh, -ec]
          args:
            - |
              yes 'one more line of output' | head -n 300000 >/data/output/deploy.log
              # Returns once the sidecar has handled all that was written so far.
              tailbound wait
              echo "file: $(wc -c </data/output/deploy.log) bytes"
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tailbound-bin, mountPath: /opt/tailbound, readOnly: true}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {cpu: 500m, memory: 128Mi}
          securityContext: *confined
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tailbound-bin, emptyDir: {}}
