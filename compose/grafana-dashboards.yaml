apiVersion: 1
providers:
  - name: manycap
    type: file
    options:
      path: /etc/grafana/dashboards
