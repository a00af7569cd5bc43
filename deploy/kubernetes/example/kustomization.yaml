apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - gateway.yaml
components:
  - ../sidecar
images:
  - name: qoemon
    newName: your-registry/qoemon
    newTag: 0.2.0
