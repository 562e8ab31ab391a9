global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: throng
    scheme: https
    authorization: { credentials_file: /etc/prometheus/throng-admin-token }
    static_configs:
      # Every node by its own address, not a load balancer's.
      - targets: ["play.example.com:443"]
