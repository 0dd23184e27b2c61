apiVersion: v1
kind: Service
metadata:
  name: kernflow-hub
spec:
  selector: {app: kernflow-hub}
  ports:
    - {name: hub, port: 7448}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kernflow-hub
spec:
  # A store has one hub. For more, use a NATS cluster.
  replicas: 1
  serviceName: kernflow-hub
  selector:
    matchLabels: {app: kernflow-hub}
  template:
    metadata:
      labels: {app: kernflow-hub}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hub
          image: kernflow
          command: [kernflow, hub, "--listen=:7448", --advertise=kernflow-hub, --store=/data/store, --url-file=/data/hub.url]
          ports:
            - {name: hub, containerPort: 7448}
          startupProbe:
            tcpSocket: {port: hub}
            periodSeconds: 2
            failureThreshold: 300
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
