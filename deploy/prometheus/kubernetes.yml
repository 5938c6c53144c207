# For a Prometheus in the cluster. Its service account must be able to list and watch these pods,
# and its namespace needs the label nightcrew/scrapes=true.
rule_files: [rules/*.yml]
scrape_configs:
  - job_name: nightcrew
    scrape_interval: 15s
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [nightcrew]}
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name]
        regex: nightcrew
        action: keep
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: metrics
        action: keep
      - source_labels: [__meta_kubernetes_pod_phase]
        regex: Running
        action: keep
      # The rules tell one fleet from another by this.
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
