# The demo's calls, watched as real ones would be. Every port is published on loopback alone.
name: qoemon-demo

services:
  qoemon:
    build:
      context: ../..
    # An alert takes up to three minutes of loss.
    command: [demo, --bad-seconds, "300"]
    environment:
      QOEMON_LISTEN: 0.0.0.0:9977
      QOEMON_HISTORY: /var/lib/qoemon/history.db
    volumes: ["history:/var/lib/qoemon"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ports: ["127.0.0.1:9977:9977"]

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.external-url=http://127.0.0.1:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    volumes:
      - ../prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      # Anyone on this machine may look, and there is no account to log in to.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/fleet.json
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/qoemon.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/qoemon.yml:ro
      - ../grafana/dashboards:/etc/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  history:
