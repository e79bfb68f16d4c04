global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: manycap
    dns_sd_configs:
      - {names: [captioners], type: A, port: 8000, refresh_interval: 10s}
