# Helm 4 takes a plugin where Helm 3 takes a program. This one runs the `tailbound` on your PATH,
# so the same `helm` command works under both: `helm plugin install manifests/helm/post-renderer`.
apiVersion: v1
type: postrenderer/v1
name: tailbound
version: 0.2.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: tailbound
