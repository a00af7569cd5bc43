# Adds qoemon to each workload that has the label qoemon: sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - pod-monitor.yaml
  - prometheus-rule.yaml
  - ../../grafana
patches:
  - path: sidecar.yaml
    target:
      kind: Deployment|StatefulSet|DaemonSet
      labelSelector: qoemon=sidecar
