# What pod-monitor.yaml does, for a Prometheus without the operator.
scrape_configs:
  - job_name: tailbound
    kubernetes_sd_configs:
      - role: pod
        selectors: [{role: pod, label: tailbound}]
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: "tailbound(-cmp[0-9]*)?", action: keep}
      - {source_labels: [__meta_kubernetes_pod_phase], regex: Succeeded|Failed, action: drop}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
      - {source_labels: [__meta_kubernetes_pod_container_name], target_label: container}
