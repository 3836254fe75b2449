# Argo CD's repo-server. A name that no rule knows is left alone.
- defaults: {ROOT: /tmp}
- timeout: 90s # ARGOCD_EXEC_TIMEOUT

# One request's files. They may hold keys, so their modes are not repaired.
- root: .
  rules:
    - {regex: '[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}', entry: true}
    # Helm's home, or a registry's certificate or key.
    - {regex: 'helm[0-9]+', entry: true}
    # A Helm repository's client certificate or key. Its name is a random number of 32 bits.
    - {regex: '[0-9]{5,10}', type: file, entry: true}
    - {regex: 'gpg-(key-(fps|import|recipe)|public-key|verify-key)[0-9]+', entry: true}
    # What helm, kustomize and `git verify-commit` make themselves.
    - {regex: '(helm-|helm-plugin-(.+-)?|kustomize-(helm-)?|kust-plugin-config-)[0-9]+', entry: true}
    - {regex: '\.git_vtag_tmp[A-Za-z0-9]{6}', type: file, entry: true}
    # A shim's temporary directory. Its run holds a lock on it, so one without a lock is dead.
    - {regex: 'tailbound-run-[A-Za-z0-9]{6}', type: dir, entry: true, staleAfter: 5s}
    # One that was kept, because the run's output names a file in it, and the link to it.
    - {regex: 'tailbound-run-[A-Za-z0-9]{6}(-kept)?', entry: true}

- root: _argocd-repo
  role: cache
  mode: "0300"
  rules:
    - {regex: '[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}', type: dir, entry: true, clone: true, git: true}
    # Trash of stored format 1, which a restarted repo-server may have taken for its clone.
    - {regex: '\.tailbound-trash-[0-9]+', type: dir, entry: true, clone: true, git: true}
    # A Helm chart or an OCI artifact, which Argo CD downloads again.
    - {regex: '[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}', entry: true}

# The index of a repository that was added by name stays: Helm does not fetch it again by itself.
- root: repository
  volume: HELM_ROOT
  optional: true
  rules:
    - {regex: '[A-Za-z0-9+-]{27}=-(index\.yaml|charts\.txt)', type: file, entry: true}
    # The index of a dependency's repository that has no name.
    - {regex: 'helm-manager-[0-9a-f]{64}-(index\.yaml|charts\.txt)', type: file, entry: true}
    # Any index that was still being written.
    - {regex: '[^/]+-(index\.yaml|charts\.txt)[0-9]+', type: file, entry: true}

# Argo CD parses the stdout of all three.
- {program: git, stdout: pass, stderr: pass, steps: argocd}
- {program: [helm, kustomize], stdout: pass, maxBytes: 32Ki, keepFirstLine: true, steps: argocd}
