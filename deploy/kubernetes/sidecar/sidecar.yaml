apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels:
        qoemon: sidecar
    spec:
      initContainers:
        - name: qoemon
          image: qoemon
          # A native sidecar: it outlives the gateway, and so watches the calls that are draining.
          restartPolicy: Always
          env:
            - name: QOEMON_LISTEN
              value: 0.0.0.0:9977
            - name: QOEMON_CAPTURE
              value: any  # on the host's network there may be no eth0
            - name: QOEMON_PICTURE_BUDGET_CORES
              value: "0.2"  # the decoders share the limit below
            - name: QOEMON_HISTORY_MAX_MEGABYTES
              value: "500"
            # With a postgresql:// URL in this Secret, history outlives the pod.
            - name: QOEMON_HISTORY
              valueFrom:
                secretKeyRef:
                  name: qoemon
                  key: history
                  optional: true
          volumeMounts:
            - name: qoemon-history
              mountPath: /var/lib/qoemon
          ports:
            - name: qoemon
              containerPort: 9977
          # No readiness probe: failing, it would take the gateway out of service. No startup
          # probe: the gateway would wait for it. A restart also makes the pod unready, so only a
          # daemon that has hung for two minutes is restarted. Alerts cover the rest.
          livenessProbe:
            httpGet:
              path: /-/alive
              port: qoemon
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          # Requests below limits would make a Guaranteed pod Burstable. The request counts
          # toward an autoscaler of the whole pod, so it is kept small.
          resources:
            requests:
              cpu: 500m
              memory: 1Gi
            limits:
              cpu: 500m
              memory: 1Gi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [NET_RAW]
            seccompProfile:
              type: RuntimeDefault
      volumes:
        # No sizeLimit: passing it would evict the gateway.
        - name: qoemon-history
          emptyDir: {}
