# No PVCs. The keys outlive a roll or the loss of one server, but not of both at once.
apiVersion: stowage.dev/v1alpha1
kind: ValkeyCluster
metadata:
  name: scratch
spec:
  shards: 1
  replicas: 1
