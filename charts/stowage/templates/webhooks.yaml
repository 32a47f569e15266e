apiVersion: v1
kind: Service
metadata:
  name: stowage
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
spec:
  selector: {{- include "stowage.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}
---
# The manager keeps its certificate here, and the authority in the webhooks below.
apiVersion: v1
kind: Secret
metadata:
  name: stowage-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "stowage.labels" . | nindent 4 }}
    stowage.dev/role: webhook-certificate
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: stowage
  labels: {{- include "stowage.labels" . | nindent 4 }}
  annotations:
    # AKS would otherwise hide some namespaces from these webhooks, and they could include Stowage's own.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: statefulsets.stowage.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service: {name: stowage, namespace: {{ .Release.Namespace | quote }}, path: /statefulsets}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [UPDATE]}
    matchConditions:
      {{- with .Values.watchNamespaces }}
      - {{ include "stowage.inNamespaces" . }}
      {{- end }}
      # While an edit waits for a recreate, a revert or a repeat of it may leave the stored fields alone.
      - name: changes-an-immutable-field-or-has-a-reshape-pending
        expression: >-
          object.spec.?volumeClaimTemplates.orValue([]) != oldObject.spec.?volumeClaimTemplates.orValue([]) ||
          object.spec.?selector.orValue({}) != oldObject.spec.?selector.orValue({}) ||
          object.spec.?serviceName.orValue('') != oldObject.spec.?serviceName.orValue('') ||
          object.spec.?podManagementPolicy.orValue('') != oldObject.spec.?podManagementPolicy.orValue('') ||
          oldObject.metadata.?annotations[?'stowage.dev/wish'].orValue('').matches('^[{]"version":[23],')
  - name: claims.stowage.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {name: stowage, namespace: {{ .Release.Namespace | quote }}, path: /claims}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [CREATE]}
    matchConditions:
      {{- with .Values.watchNamespaces }}
      - {{ include "stowage.inNamespaces" . }}
      {{- end }}
      - name: made-for-a-statefulset
        expression: {{ printf "request.userInfo.username in %s" (toJson .Values.controllerUsers.statefulSet) | quote }}
  - name: claim-edits.stowage.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service: {name: stowage, namespace: {{ .Release.Namespace | quote }}, path: /claim-edits}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [UPDATE]}
    matchConditions:
      {{- with .Values.watchNamespaces }}
      - {{ include "stowage.inNamespaces" . }}
      {{- end }}
      - name: changes-the-size-class-or-modes-of-a-bound-claim
        expression: >-
          oldObject.spec.?volumeName.orValue('') != '' && (
          object.spec.?resources.orValue({}) != oldObject.spec.?resources.orValue({}) ||
          object.spec.?storageClassName.orValue('') != oldObject.spec.?storageClassName.orValue('') ||
          object.spec.?accessModes.orValue([]) != oldObject.spec.?accessModes.orValue([]) ||
          object.spec.?volumeMode.orValue('') != oldObject.spec.?volumeMode.orValue(''))
      - name: is-not-stowages-own
        expression: {{ printf "request.userInfo.username != 'system:serviceaccount:%s:stowage'" .Release.Namespace | quote }}
  - name: new-statefulsets.stowage.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {name: stowage, namespace: {{ .Release.Namespace | quote }}, path: /new-statefulsets}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [CREATE]}
    matchConditions:
      {{- with .Values.watchNamespaces }}
      - {{ include "stowage.inNamespaces" . }}
      {{- end }}
      # A recreate has made the same check, and must not be left without a set.
      - name: has-claim-templates-and-is-no-recreate
        expression: has(object.spec.volumeClaimTemplates) && !('stowage.dev/recreating' in object.metadata.?annotations.orValue({}))
  - name: scale.stowage.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {name: stowage, namespace: {{ .Release.Namespace | quote }}, path: /scale}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets/scale], operations: [UPDATE]}
    {{- with .Values.watchNamespaces }}
    matchConditions:
      - {{ include "stowage.inNamespaces" . }}
    {{- end }}
  - name: evictions.stowage.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service: {name: stowage, namespace: {{ .Release.Namespace | quote }}, path: /evictions}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
    matchConditions:
      {{- with .Values.watchNamespaces }}
      - {{ include "stowage.inNamespaces" . }}
      {{- end }}
      # An eviction shows nothing of its pod but the name.
      - name: is-named-like-a-statefulsets-pod-or-a-copys-source
        expression: request.name.matches('-(0|[1-9][0-9]*|source-[0-9a-f]{8})$')
      - name: is-not-stowages-own
        expression: {{ printf "request.userInfo.username != 'system:serviceaccount:%s:stowage'" .Release.Namespace | quote }}
  - name: rollouts.stowage.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service: {name: stowage, namespace: {{ .Release.Namespace | quote }}, path: /rollouts}
    objectSelector:
      matchExpressions: [{key: statefulset.kubernetes.io/pod-name, operator: Exists}]
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
    matchConditions:
      {{- with .Values.watchNamespaces }}
      - {{ include "stowage.inNamespaces" . }}
      {{- end }}
      - name: is-by-a-statefulset
        expression: {{ printf "request.userInfo.username in %s" (toJson .Values.controllerUsers.statefulSet) | quote }}
      - name: runs-on-a-claim
        expression: >-
          oldObject.status.?phase.orValue('') == 'Running' && !has(oldObject.metadata.deletionTimestamp) &&
          oldObject.spec.?volumes.orValue([]).exists(volume, has(volume.persistentVolumeClaim))
  # The others fail open, and so tell nobody why a call has failed. This one is for a dry run of the manager's own.
  # It matches no request that could store anything, so it blocks nothing, whatever becomes of the manager.
  - name: check.stowage.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 5
    clientConfig:
      service: {name: stowage, namespace: {{ .Release.Namespace | quote }}, path: /check}
    objectSelector:
      matchLabels: {stowage.dev/role: webhook-check}
    rules:
      - {apiGroups: [stowage.dev], apiVersions: [v1alpha1], resources: [volumepolicies], operations: [CREATE]}
    matchConditions:
      - name: is-a-dry-run
        expression: request.?dryRun.orValue(false)
  # kubectl deletes a manifest's objects one by one, and Helm renders the ServiceAccount first and these webhooks last.
  # So this delete is where an uninstall with no hooks waits for the changes under way.
  - name: uninstall.stowage.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 30
    clientConfig:
      service: {name: stowage, namespace: {{ .Release.Namespace | quote }}, path: /uninstall}
    matchConditions:
      - {{ include "stowage.inNamespaces" (list .Release.Namespace) }}
    objectSelector:
      matchLabels: {{- include "stowage.selector" . | nindent 8 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], operations: [DELETE]}
  # kubectl goes on after a refusal, and the manager needs these to finish.
  - name: parts.stowage.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service: {name: stowage, namespace: {{ .Release.Namespace | quote }}, path: /parts}
    matchConditions:
      - {{ include "stowage.inNamespaces" (append (.Values.watchNamespaces | default list) .Release.Namespace | uniq) }}
    objectSelector:
      matchLabels: {{- include "stowage.selector" . | nindent 8 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets, services], operations: [DELETE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [DELETE]}
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], resources: [clusterroles, clusterrolebindings, roles, rolebindings], operations: [DELETE]}
