{{- $written := list "volumepolicies" }}
{{- $internal := list "volumechanges" "clustervolumepolicies" }}
{{- range include "stowage.workloads" . | fromJsonArray }}
{{- $written = append $written (get (dict "valkey" "valkeyclusters" "etcd" "etcdclusters" "vault" "vaultservices") .) }}
{{- if eq . "valkey" }}{{ $internal = append $internal "valkeynodes" }}{{ end }}
{{- end }}
{{- $aggregate := dig "aggregateRoles" true .Values.AsMap -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stowage-view
  labels:
    {{- include "stowage.labels" . | nindent 4 }}
    {{- if $aggregate }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  - {apiGroups: [stowage.dev], resources: {{ concat $written $internal | toJson }}, verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stowage-edit
  labels:
    {{- include "stowage.labels" . | nindent 4 }}
    {{- if $aggregate }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  - {apiGroups: [stowage.dev], resources: {{ concat $written $internal | toJson }}, verbs: [get, list, watch]}
  - {apiGroups: [stowage.dev], resources: {{ toJson $written }}, verbs: [create, update, patch, delete, deletecollection]}
  # That calls a change off, or brings on its next try.
  - {apiGroups: [stowage.dev], resources: [volumechanges], verbs: [delete]}
