apiVersion: apps/v1
kind: Deployment
metadata:
  name: kapp-controller
  labels:
    tailbound: kapp-controller
spec:
  template:
    metadata:
      labels:
        tailbound: kapp-controller
    spec:
      initContainers:
        - name: tailbound
          image: tailbound:0.2.0
          restartPolicy: Always
          env:
            - {name: TAILBOUND_PRESET, value: kapp-controller}
          volumeMounts:
            - {name: template-fs, mountPath: /etc/kappctrl-mem-tmp}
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
            runAsUser: 1000
            runAsGroup: 0
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
        - name: tailbound-install
          image: tailbound:0.2.0
          args:
            - install
            - /opt/tailbound
            - --dry-run=false
            - --shim=kapp
            - --shim=vendir
            - --shim=git
            - --shim=imgpkg
            - --shim=ytt
            - --shim=kbld
            - --shim=helm
            - --shim=cue
            - --shim=sops
          volumeMounts:
            - {name: tailbound-bin, mountPath: /opt/tailbound}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {cpu: 500m, memory: 64Mi}
          securityContext:
            runAsUser: 1000
            runAsGroup: 0
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      # `launch` puts the shims on PATH. The image's entrypoint then runs below `exec`, which reaps
      # the kapp that a cancel leaves. shareProcessNamespace would reap it too, but would let the
      # template tools read the controller's token through /proc.
      containers:
        # Runs kapp.
        - name: kapp-controller
          command: [/opt/tailbound/tailbound, launch, --,
            /opt/tailbound/tailbound, exec, --preset=kapp-controller, --, /kapp-controller]
          env:
            - {name: TAILBOUND_PRESET, value: kapp-controller}
          volumeMounts:
            - {name: tailbound-bin, mountPath: /opt/tailbound, readOnly: true}
        # Runs vendir and the template tools.
        - name: kapp-controller-sidecarexec
          command: [/opt/tailbound/tailbound, launch, --,
            /opt/tailbound/tailbound, exec, --preset=kapp-controller, --, /kapp-controller]
          env:
            - {name: TAILBOUND_PRESET, value: kapp-controller}
          volumeMounts:
            - {name: tailbound-bin, mountPath: /opt/tailbound, readOnly: true}
      volumes:
        - {name: tailbound-bin, emptyDir: {}}
