apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: {{ .Values.class }}
  resources:
    limits: {storage: 10Gi}
    requests:
      storage: {{ .Values.size }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {stowage.dev/allow: Shrink}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1001
        fsGroup: 1001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: lab.test/busybox:1
          command: [sh, -c, "trap 'exit 0' TERM; sleep inf & wait"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /mnt/data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: data}
