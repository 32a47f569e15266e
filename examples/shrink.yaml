# Moves the PVCs of template data in StatefulSet db to volumes of exactly 2Gi, on the StorageClass fast.
apiVersion: stowage.dev/v1alpha1
kind: VolumePolicy
metadata:
  name: db
spec:
  target:
    statefulSet: db
  allow: Shrink
  volumes:
    - name: data
      size: 2Gi
      storageClassName: fast
  keepReplaced: 72h
  mover:
    bandwidth: 100Mi
