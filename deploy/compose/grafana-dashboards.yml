apiVersion: 1
providers:
  - name: qoemon
    type: file
    options:
      path: /etc/dashboards
