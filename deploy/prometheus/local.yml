# For `nightcrew run --metrics-port 9464`.
global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [rules/*.yml]
scrape_configs:
  - job_name: nightcrew
    static_configs:
      # A local run does not label itself. Give each target a name of its own here.
      - targets: ["127.0.0.1:9464"]
        labels: {run: local}
  # For `nightcrew serve MISSION_FILE`.
  - job_name: nightcrew-serve
    static_configs:
      - targets: ["127.0.0.1:8642"]
