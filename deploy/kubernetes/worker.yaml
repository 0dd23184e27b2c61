apiVersion: apps/v1
kind: Deployment
metadata:
  name: kernflow-worker
spec:
  replicas: 4
  selector:
    matchLabels: {app: kernflow-worker}
  # A new pod can start only when an old one has freed its GPU.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels: {app: kernflow-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the 30 s for which the server lets remote clients finish.
      terminationGracePeriodSeconds: 40
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: kernflow
          command: [kernflow, serve, "--listen=:7447", "--advertise=$(POD_IP)", --url-file=/tmp/server.url]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: KERNFLOW_HUB
              valueFrom:
                secretKeyRef: {name: kernflow-hub, key: url}
            - {name: KERNFLOW_CACHE, value: /tmp/cache}
          ports:
            - {name: devices, containerPort: 7447}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: scratch
          emptyDir: {}
