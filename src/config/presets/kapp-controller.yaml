# kapp-controller. A name that no rule knows is left alone.
# Seven status fields of 180 KiB and one of 16 KiB leave 260 KiB of the API server's 1.5 MiB.
- defaults: {ROOT: /etc/kappctrl-mem-tmp, MAX_BYTES: 180Ki, MEASURE: json}
- timeout: 15m # kapp's --wait-timeout

# The controller makes all its directories with memdir.NewTmpDir(ID), which names them
# kapp-controller-ID and digits. These are all the IDs of its source up to 0.53. vendir's own
# directories, credentials included, are inside the first.
- root: .
  rules:
    - {regex: 'kapp-controller-(fetch-template-deploy|app_metadata)[0-9]+', entry: true}
    - {regex: 'kapp-controller-template-(values|ytt-inline|sops-config)[0-9]+', entry: true}
    # Before 0.20.
    - regex: 'kapp-controller-(fetch-(one|git|helm-chart)|helm-template-values)[0-9]+'
      entry: true
    # These last as long as the controller's process.
    - {regex: 'kapp-controller-cache-appcr[0-9]+', type: dir, entry: true, keepNewest: true}
    - {regex: 'kapp-controller-cache-package-repo[0-9]+', type: dir, entry: true, keepNewest: true}

# The status stores both streams of these two, and their stdout is a log even where a diff quotes a
# manifest. After a change of source alone, the controller writes no status until it sees that line.
- {program: kapp, stdout: log, keepFirstLine: true, awaitLine: ' ---- applying '}
- {program: vendir, stdout: log, keepFirstLine: true}
# The stdout of a template tool is what gets deployed, and vendir parses that of its fetch tools.
# The limit is small because the status stores a template's error twice, and one of sops four times.
- program: [ytt, kbld, helm, cue, sops, git, imgpkg]
  stdout: pass
  maxBytes: 16Ki
  keepFirstLine: true
# The controller itself, which the component starts with `tailbound exec`.
- program: kapp-controller
  stdout: pass
  stderr: pass
  shims: [kapp, vendir, git, imgpkg, ytt, kbld, helm, cue, sops]
