# tailbound beside any generator: a sidecar for its files, and a shim for a command's streams.
apiVersion: v1
kind: Pod
metadata:
  name: tailbound-example
  labels:
    tailbound: generic
spec:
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
        - {name: TAILBOUND_CACHE_DIRS, value: /data/cache}
        - {name: TAILBOUND_WORK_DIRS, value: /data/work}
        # Keeps what is dropped, compressed. Leave it out if the tail is all you need.
        - &archive {name: TAILBOUND_ARCHIVE_DIR, value: /data/archive}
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
      args: [install, /opt/tailbound, --dry-run=false, --shim, seq]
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
      # `launch` puts tailbound and its shims in front of the image's PATH.
      command: [/opt/tailbound/tailbound, launch, --, sh, -ec]
      args:
        - |
          yes 'one more line of output' | head -n 300000 >/data/output/deploy.log
          # Returns once the sidecar has handled all that was written so far.
          tailbound wait
          echo "file: $(wc -c </data/output/deploy.log) bytes"
          # This `seq` is the shim.
          echo "stream: $(seq 1000000 | wc -c) bytes"
          echo "with the archive: $(tailbound cat /data/output/deploy.log | wc -l) lines"
          trap exit TERM
          while true; do sleep 1; done
      env:
        # For the shim, and for `tailbound cat`.
        - *archive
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
