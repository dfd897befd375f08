apiVersion: 1
providers:
  - name: greenline
    folder: Greenline
    type: file
    options:
      path: /etc/grafana/greenline
