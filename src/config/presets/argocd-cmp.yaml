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
