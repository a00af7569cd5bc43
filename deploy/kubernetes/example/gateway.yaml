# Stands for your gateway. Its one addition is the label qoemon: sidecar.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
  labels:
    qoemon: sidecar
spec:
  selector:
    matchLabels:
      app: gateway
  template:
    metadata:
      labels:
        app: gateway
    spec:
      containers:
        - name: gateway
          image: your-registry/gateway
          resources:
            requests:
              cpu: "4"
              memory: 4Gi
            limits:
              cpu: "4"
              memory: 4Gi
