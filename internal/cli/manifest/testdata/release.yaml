---
# Source: db/templates/disabled.yaml
---
# Source: db/templates/monitor.yaml
apiVersion: monitoring.example.com/v1
kind: ServiceMonitor
metadata:
  name: db
---
# Source: db/templates/statefulset.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  replicas: 3
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
        - name: server
          image: server:1
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: "2Gi"
---
# Source: db/templates/policy.yaml
apiVersion: stowage.dev/v1alpha1
kind: VolumePolicy
metadata:
  name: db
spec:
  target:
    statefulSet: db
  allow: Restart
