---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stowage
rules:
- apiGroups:
  - ""
  resources:
  - events
  - limitranges
  - resourcequotas
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - namespaces
  - services
  verbs:
  - get
  - list
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - nodes/stats
  - pods/log
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  - pods
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - persistentvolumes
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - pods/ephemeralcontainers
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - pods/eviction
  - secrets
  verbs:
  - create
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - stowage
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - update
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - networking.k8s.io
  resources:
  - networkpolicies
  verbs:
  - create
  - delete
  - get
  - patch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  - volumeattachments
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - volumeattributesclasses
  verbs:
  - get
- apiGroups:
  - stowage.dev
  resources:
  - clustervolumepolicies
  verbs:
  - create
  - get
  - list
  - watch
- apiGroups:
  - stowage.dev
  resourceNames:
  - default
  resources:
  - clustervolumepolicies
  verbs:
  - delete
- apiGroups:
  - stowage.dev
  resources:
  - clustervolumepolicies/status
  - volumechanges/status
  - volumepolicies/status
  verbs:
  - update
- apiGroups:
  - stowage.dev
  resources:
  - volumechanges
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - stowage.dev
  resources:
  - volumepolicies
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stowage
  namespace: stowage-system
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - list
  - update
  - watch
- apiGroups:
  - stowage.dev
  resources:
  - volumepolicies
  verbs:
  - create
