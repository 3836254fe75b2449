# Flux's controllers. A name that no rule knows is left alone.
- defaults: {ROOT: /tmp}
- timeout: 60s # a source's default spec.timeout

- root: .
  rules:
    - {regex: 'kustomization-[0-9]+', type: dir, entry: true}
    - {regex: 'chart-index-[0-9]+\.yaml', type: file, entry: true}
