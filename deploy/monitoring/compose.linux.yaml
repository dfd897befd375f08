# Laid over compose.yaml for Docker Engine on Linux. There a container cannot reach the host's loopback,
# so both join the host's network, and listen on its loopback alone.
services:
  prometheus:
    network_mode: host
    ports: !reset []
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090

  grafana:
    network_mode: host
    ports: !reset []
    environment:
      PROMETHEUS_URL: http://127.0.0.1:9090
      GF_SERVER_HTTP_ADDR: 127.0.0.1

configs:
  targets:
    content: |
      - targets: ["127.0.0.1:${GREENLINE_METRICS_PORT:-9464}"]
