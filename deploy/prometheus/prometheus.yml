global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  # One job is one model. The name resolves to every worker.
  - job_name: stream-logit
    dns_sd_configs:
      - {names: [learner], type: A, port: 8000, refresh_interval: 5s}
