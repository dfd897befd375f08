# Prometheus and Grafana beside `greenline run --metrics-port 9464`. Start them with ./up.
# This file alone is for Docker Desktop, where host.docker.internal leads to the laptop's loopback.
name: greenline-monitoring

services:
  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    configs:
      - { source: targets, target: /etc/prometheus/targets.yml }
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro,z
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro,z
      - samples:/prometheus

  grafana:
    image: grafana/grafana:13.4.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      PROMETHEUS_URL: http://prometheus:9090
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/greenline/cost.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./grafana/datasources:/etc/grafana/provisioning/datasources:ro,z
      - ./grafana/dashboards:/etc/grafana/provisioning/dashboards:ro,z
      - ../../dashboards:/etc/grafana/greenline:ro,z

configs:
  targets:
    content: |
      - targets: ["host.docker.internal:${GREENLINE_METRICS_PORT:-9464}"]

volumes:
  samples:
