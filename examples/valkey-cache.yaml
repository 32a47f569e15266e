# The keys are in memory only. Each server keeps its identity on a small PVC, and so its place in the cluster.
apiVersion: stowage.dev/v1alpha1
kind: ValkeyCluster
metadata:
  name: cache
spec:
  shards: 1
  replicas: 1
  nodeConfStorage:
    size: 64Mi
  config:
    maxmemory: 256mb
    maxmemory-policy: allkeys-lru
