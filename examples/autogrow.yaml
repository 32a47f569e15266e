# Each PVC of volume data grows by itself before it fills, up to 1Ti.
apiVersion: stowage.dev/v1alpha1
kind: VolumePolicy
metadata:
  name: db
spec:
  target:
    statefulSet: db
  volumes:
    - name: data
      autoGrow: {threshold: 80%, step: 25%, limit: 1Ti}
