# Data and identity on a PVC each, so that a full data disk never keeps a server from saving nodes.conf.
apiVersion: stowage.dev/v1alpha1
kind: ValkeyCluster
metadata:
  name: split
spec:
  shards: 1
  replicas: 1
  storage:
    size: 2Gi
    autoGrow: {threshold: 80%, step: 25%, limit: 20Gi}
  nodeConfStorage:
    size: 64Mi
