# A config management plugin of Argo CD, which has a /tmp of its own.
- defaults: {ROOT: /tmp}
- timeout: 90s # ARGOCD_EXEC_TIMEOUT

- root: _cmp_server
  rules:
    - {regex: '[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}', type: dir, entry: true}

# What helm and kustomize leave when a plugin that runs them is killed at its timeout.
- root: .
  rules:
    - {regex: '(helm-|helm-lint|helm-plugin-(.+-)?|kustomize-(helm-)?)[0-9]+', type: dir, entry: true}
    - {regex: 'kust-plugin-config-[0-9]+', type: file, entry: true}
    # helmfile leaves the first for each patched release, and the second when it is killed.
    - {regex: '(chartify|helmfile)[0-9]+', entry: true}
    # A shim's temporary directory. Its run holds a lock on it, so one without a lock is dead.
    - {regex: 'tailbound-run-[A-Za-z0-9]{6}', type: dir, entry: true, staleAfter: 5s}
    # One that was kept, because the run's output names a file in it, and the link to it.
    - {regex: 'tailbound-run-[A-Za-z0-9]{6}(-kept)?', entry: true}

# A plugin's stdout is the manifests, and its stderr becomes the Application's condition.
- {program: git, stdout: pass, stderr: pass}
- {program: [helm, kustomize], stdout: pass, maxBytes: 12Ki, keepFirstLine: true, steps: argocd}
# helmfile quotes helm's error twice, in the middle of its own, where a plain tail would lose the cause.
- {program: helmfile, stdout: pass, maxBytes: 32Ki, compact: true, keepFirstLine: true, steps: argocd}
