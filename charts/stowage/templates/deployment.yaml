{{- $tls := .Values.usage.tls }}
{{- $hasCA := or $tls.ca $tls.caConfigMap.name }}
{{- $ports := include "stowage.ports" . | fromJson }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stowage
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- if .Values.hostNetwork }}
      # One more pod would need one more node, as its ports are the node's.
      maxUnavailable: 1
      maxSurge: 0
      {{- else }}
      # With a replica to spare, an upgrade needs no room for one more pod.
      maxUnavailable: {{ ternary 1 0 (gt (int .Values.replicas) 1) }}
      maxSurge: 1
      {{- end }}
  selector:
    matchLabels: {{- include "stowage.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "stowage.labels" . | nindent 8 }}
    spec:
      {{- include "stowage.pod" . | nindent 6 }}
      priorityClassName: {{ .Values.priorityClassName | default "stowage" | quote }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      # A Prometheus is named by its Service.
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      containers:
        - name: manager
          {{- include "stowage.container" . | nindent 10 }}
          args:
            - manager
            - --namespace={{ .Release.Namespace }}
            - --webhook-port={{ $ports.webhook }}
            - --metrics-address=:{{ $ports.metrics }}
            - --probe-address=:{{ $ports.probes }}
            {{- if .Values.hostNetwork }}
            - --host-network
            {{- end }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
            {{- range list "valkey" "etcd" "vault" }}
            {{- if not (has . (include "stowage.workloads" $ | fromJsonArray)) }}
            - --disable-controllers={{ . }}
            {{- end }}
            {{- end }}
            {{- if .Values.defaultPolicy }}
            - --default-policy
            {{- end }}
            - --online-provisioners={{ join "," .Values.onlineProvisioners }}
            - --mover-image={{ include "stowage.image" . }}
            {{- if (.Values.writeTracker).enabled }}
            - --write-tracker
            {{- end }}
            - --recreate-quiet-period={{ .Values.recreateQuietPeriod }}
            {{- range $provisioner, $cooldown := .Values.cooldowns }}
            {{- with $cooldown }}
            - --cooldown={{ $provisioner }}={{ . }}
            {{- end }}
            {{- end }}
            {{- range $provisioner, $count := .Values.changesPerDay }}
            - --changes-per-day={{ $provisioner }}={{ $count }}
            {{- end }}
            - --usage-interval={{ .Values.usage.interval }}
            {{- with .Values.usage.prometheus.url }}
            - {{ include "stowage.argument" (print "--prometheus-url=" .) }}
            {{- else }}
            - --kubelet-port={{ .Values.usage.kubelet.port }}
            {{- end }}
            {{- range $name, $value := .Values.usage.prometheus.labels }}
            - {{ include "stowage.argument" (printf "--prometheus-label=%s=%s" $name $value) }}
            {{- end }}
            {{- if $hasCA }}
            - --usage-ca-file=/usage-ca/ca.crt
            {{- end }}
            {{- if or $tls.insecureSkipVerify (include "stowage.uncheckedKubelets" .) }}
            - --usage-insecure-skip-verify
            {{- end }}
          {{- if dig "limits" "memory" "" (.Values.resources | default dict) }}
          env:
            # Go then collects more often as it nears the limit.
            - {name: GOMEMLIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
          {{- end }}
          # The Service goes by these names, so it reaches old and new pods alike while a port changes.
          ports:
            {{- range list "webhook" "metrics" "probes" }}
            - {name: {{ . }}, containerPort: {{ get $ports . }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            # Keeps answering until the API server has stopped sending here.
            preStop:
              sleep: {seconds: 2}
      {{- if $hasCA }}
          volumeMounts:
            - {name: usage-ca, mountPath: /usage-ca, readOnly: true}
      volumes:
        - name: usage-ca
          configMap:
            name: {{ $tls.caConfigMap.name | default "stowage-usage-ca" | quote }}
            items: [{key: {{ quote $tls.caConfigMap.key }}, path: ca.crt}]
      {{- end }}
      # Preferences, so that one node will do.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            # Not a spread constraint, which would ignore every node that has no zone.
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels: {{- include "stowage.selector" . | nindent 20 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "stowage.selector" . | nindent 14 }}
          # The pods that an upgrade is about to remove do not count.
          matchLabelKeys: [pod-template-hash]
