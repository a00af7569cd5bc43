global:
  scrape_interval: 5s  # qoemon's window, so that the graphs miss none
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: qoemon
    static_configs:
      - targets: ["qoemon:9977"]
        labels:
          qoemon_page: http://127.0.0.1:9977  # where the links in alerts lead
