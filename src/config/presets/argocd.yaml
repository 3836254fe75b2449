# Argo CD's repo-server. A name that no rule knows is left alone.
- defaults: {ROOT: /tmp}
- timeout: 90s # ARGOCD_EXEC_TIMEOUT

# One request's files. They may hold keys, so their modes are not repaired.
- root: .
  rules:
    - {regex: '[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}', entry: true}
    - {regex: '(helm|kustomize-)[0-9]+', entry: true}

- root: _argocd-repo
  role: cache
  mode: "0300"
  rules:
    - {regex: '[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}', type: dir, entry: true, clone: true, git: true}
    # A Helm chart or an OCI artifact, which Argo CD downloads again.
    - {regex: '[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}', entry: true}

# The index of a repository that was added by name stays: Helm does not fetch it again by itself.
- root: repository
  volume: HELM_ROOT
  optional: true
  rules:
    - {regex: '[A-Za-z0-9+-]{27}=-(index\.yaml|charts\.txt)', type: file, entry: true}

# Argo CD parses the stdout of all three.
- {program: git, stdout: pass, stderr: pass, steps: argocd}
- {program: [helm, kustomize], stdout: pass, maxBytes: 32Ki, keepFirstLine: true, steps: argocd}
