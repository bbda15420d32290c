# One server. Its kit's server.yml must have `metrics_listen: 0.0.0.0:9100`, for the probes. Then:
#
#   kubectl create secret generic muster-server --from-file kits/server
#   kubectl apply -f server.yml
apiVersion: v1
kind: Service
metadata: {name: muster-server}
spec:
  # The server checks certificates itself, so TCP must pass through as it is.
  type: LoadBalancer
  selector: {app: muster-server}
  ports: [{name: muster, port: 8443}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: muster-server}
spec:
  serviceName: muster-server
  replicas: 1
  selector:
    matchLabels: {app: muster-server}
  template:
    metadata:
      labels: {app: muster-server}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: server
          image: localhost/muster:0.2.0
          args: [server, start, --kit, /kit, --workspace, /volume/workspace]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          ports: [{name: muster, containerPort: 8443}, {name: metrics, containerPort: 9100}]
          # /health fails once the workspace is no longer the one that was opened, which a restart mends.
          startupProbe: {httpGet: {path: /health, port: metrics}, periodSeconds: 2, failureThreshold: 150}
          readinessProbe: {httpGet: {path: /health, port: metrics}}
          livenessProbe: {httpGet: {path: /health, port: metrics}, failureThreshold: 6}
          volumeMounts:
            - {name: kit, mountPath: /kit, readOnly: true}
            - {name: workspace, mountPath: /volume}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: kit, secret: {secretName: muster-server, defaultMode: 0440}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: workspace}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
