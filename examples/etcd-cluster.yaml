# Three members, each on a PVC, with mutual TLS. Clients mount the Secret coordination-client.
apiVersion: stowage.dev/v1alpha1
kind: EtcdCluster
metadata:
  name: coordination
spec:
  members: 3
  storage:
    size: 1Gi
  config:
    auto-compaction-retention: 1h
