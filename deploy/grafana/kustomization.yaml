# The dashboards, labelled for the Grafana Helm chart's dashboard loader.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: qoemon-dashboards
    files:
      - qoemon-fleet.json=dashboards/fleet.json
      - qoemon-stream.json=dashboards/stream.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
