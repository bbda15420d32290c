# One site. Its kit's site.yml names files below /data, which is the claim muster-data. Then:
#
#   kubectl create secret generic muster-site --from-file kits/north-clinic
#   kubectl apply -f site.yml
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: muster-site}
spec:
  serviceName: muster-site
  replicas: 1
  selector:
    matchLabels: {app: muster-site}
  template:
    metadata:
      labels: {app: muster-site}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: site
          image: localhost/muster:0.2.0
          args: [site, start, --kit, /kit, --workspace, /volume/workspace]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          # Ready means in touch with the server, with a workspace in order. There is no liveness probe, since a
          # restart would not bring back a server that is away.
          readinessProbe:
            exec: {command: [muster, site, health, --kit, /kit, --workspace, /volume/workspace]}
            timeoutSeconds: 5
          volumeMounts:
            - {name: kit, mountPath: /kit, readOnly: true}
            - {name: workspace, mountPath: /volume}
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - {name: kit, secret: {secretName: muster-site, defaultMode: 0440}}
        - {name: tmp, emptyDir: {}}
        - {name: data, persistentVolumeClaim: {claimName: muster-data, readOnly: true}}
  volumeClaimTemplates:
    - metadata: {name: workspace}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
