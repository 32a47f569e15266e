# Three shards, each with a replica. Every server keeps its data and its identity on one PVC.
# Clients use the Service store on port 6379, and the key password of the Secret store-auth.
apiVersion: stowage.dev/v1alpha1
kind: ValkeyCluster
metadata:
  name: store
spec:
  shards: 3
  replicas: 1
  storage:
    size: 2Gi
  config:
    maxmemory: 256mb
  resources:
    requests: {memory: 128Mi}
    limits: {memory: 512Mi}
