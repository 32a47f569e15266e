# A verified snapshot every hour, of which the last three stay. The PVC is yours, and outlives the cluster.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: snapshots
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: stowage.dev/v1alpha1
kind: EtcdCluster
metadata:
  name: ledger
spec:
  storage:
    size: 512Mi
  backup:
    schedule: "@hourly"
    claimName: snapshots
    keep: 3
