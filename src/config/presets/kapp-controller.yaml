# kapp-controller. A name that no rule knows is left alone.
# Seven status fields of 180 KiB leave 276 KiB of the API server's 1.5 MiB.
- defaults: {ROOT: /etc/kappctrl-mem-tmp, MAX_BYTES: 180Ki, MEASURE: json}
- timeout: 15m # kapp's --wait-timeout

- root: .
  rules:
    - regex: 'kapp-controller-(fetch-template-deploy|app_metadata|template-(values|ytt-inline|sops-config))[0-9]+'
      entry: true
    # These last as long as the controller's process.
    - {regex: 'kapp-controller-cache-appcr[0-9]+', type: dir, entry: true, keepNewest: true}
    - {regex: 'kapp-controller-cache-package-repo[0-9]+', type: dir, entry: true, keepNewest: true}

# Their stdout is a log, even where a diff quotes a manifest.
- {program: [kapp, vendir], stdout: log}
