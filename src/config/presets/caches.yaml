# Caches that are recognised up to two levels below a root, or as the root itself.

# Helm. It does not fetch the index of a repository that was added by name again by itself.
- {regex: '(([^/]+/){0,2}repository/)?[A-Za-z0-9+-]{27}=-(index\.yaml|charts\.txt)', type: file, entry: true}
# It never again reads the index of a dependency's unnamed repository, or one that was half written.
- {regex: '([^/]+/){0,3}helm-manager-[0-9a-f]{64}-(index\.yaml|charts\.txt)', type: file, entry: true}
- {regex: '([^/]+/){0,3}[^/]+-(index\.yaml|charts\.txt)[0-9]{4,10}', type: file, entry: true}
- {regex: '(([^/]+/){0,2}repository/)?[^/]+-(index\.yaml|charts\.txt)', type: file, entry: false}
# HELM_REPOSITORY_CACHE may have any name. Helm writes this file beside each such index.
- {regex: '([^/]+/){1,3}[^/=]+-charts\.txt', type: file, entry: false}
- {regex: '([^/]+/){0,2}repository/[^/]+-v?[0-9]+\.[0-9]+[^/]*\.tgz(\.prov)?', type: file, entry: true}
- {regex: '(([^/]+/){0,2}content/)?[0-9a-f]{2}/[0-9a-f]{64}\.(chart|prov)', type: file, entry: true}

# Terraform and OpenTofu: HOST/NAMESPACE/TYPE/VERSION/PLATFORM. On other hosts only the platform shows what it is.
- {regex: '([^/]+/){0,2}registry\.(terraform\.io|opentofu\.org)/[^/]+/[^/]+/[0-9][^/]*', type: dir, entry: true}
- regex: '([^/]+/){0,2}[^/.]+\.[^/]+/[^/]+/[^/]+/[0-9]+\.[0-9]+\.[0-9][^/]*/(linux|darwin|windows|freebsd)_(amd64|arm64|arm|386)'
  type: dir
  entry: true
