{{- /* The rules come from markers beside the code that needs them. The engine's file also has a Role, for Stowage's own namespace. */}}
{{- $files := list "generated/role.yaml" }}
{{- range include "stowage.workloads" . | fromJsonArray }}{{ $files = append $files (printf "generated/role-%s.yaml" .) }}{{ end }}
{{- /* Not namespaces: a Role can let its own be read. */}}
{{- $clusterScoped := list "persistentvolumes" "nodes" "nodes/stats" "storageclasses" "volumeattachments" "volumeattributesclasses" "mutatingwebhookconfigurations" "clustervolumepolicies" "clustervolumepolicies/status" }}
{{- $rules := dict }}
{{- range $files }}
{{- range rest (splitList "---\n" ($.Files.Get .)) }}
{{- $role := fromYaml . }}
{{- range $rule := $role.rules }}
{{- range $rule.resources }}
{{- $scope := "cluster" }}
{{- if eq $role.kind "Role" }}
{{- $scope = "own" }}
{{- else if and $.Values.watchNamespaces (not (has . $clusterScoped)) }}
{{- $scope = "watched" }}
{{- end }}
{{- if not (and (eq . "nodes/stats") $.Values.usage.prometheus.url) }}
{{- $single := set (deepCopy $rule) "resources" (list .) }}
{{- $_ := set $rules $scope (append (get $rules $scope | default list) $single | uniq) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- $roles := list (dict "name" "stowage" "rules" $rules.cluster) (dict "name" "stowage" "namespace" .Release.Namespace "rules" $rules.own) }}
{{- range .Values.watchNamespaces }}{{ $roles = append $roles (dict "name" "stowage-operator" "namespace" . "rules" $rules.watched) }}{{ end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: stowage
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
{{- range $roles }}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
{{- $metadata := set (omit . "rules") "labels" (include "stowage.labels" $ | fromYaml) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range .rules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: stowage, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
