# Flux's kustomize-controller and source-controller. A name that no rule knows is left alone.
# These are all that their source, and that of fluxcd/pkg, makes in the temporary directory.
- defaults: {ROOT: /tmp}
- timeout: 60s # a source's default spec.timeout

- root: .
  rules:
    # A build, a remote base, the keys that decrypt with SOPS, and an artifact being downloaded.
    - {regex: '(kustomization|kustomize|sops-gnupghome)-[0-9]+', type: dir, entry: true}
    - {regex: 'fetch\.[0-9]+\.tmp', type: file, entry: true}
    # One reconcile of a source: KIND-NAMESPACE-NAME-DIGITS.
    - {regex: '(gitrepository|ocirepository|helmchart|Bucket)-[a-z0-9-]+-[a-z0-9.-]+-[0-9]+', type: dir, entry: true}
    - {regex: '(chart-build-|flux-include-|helm-repo-oci-certs)[0-9]+', type: dir, entry: true}
    # A chart, which has more digits while it is being written.
    - {regex: 'helmchart-[a-z0-9-]+-[a-z0-9.-]+-[0-9a-f]{32}\.tgz[0-9]*', type: file, entry: true}
    # A Helm index, and the login of an OCI registry.
    - {regex: 'chart-index-[0-9]+\.yaml|credentials[0-9]+', type: file, entry: true}
