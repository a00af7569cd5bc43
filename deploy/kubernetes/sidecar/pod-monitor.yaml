apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: qoemon
spec:
  selector:
    matchLabels:
      qoemon: sidecar
  podMetricsEndpoints:
    - port: qoemon
      interval: 15s
      # The rules know qoemon by its job, and a gateway by its instance.
      relabelings:
        - targetLabel: job
          replacement: qoemon
        - targetLabel: instance
          sourceLabels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_name]
          separator: /
        # Where alerts link to. Put your ingress's URL here, if the page has one.
        - targetLabel: qoemon_page
          sourceLabels: [__address__]
          replacement: http://$1
