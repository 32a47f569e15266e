# While a StatefulSet that Stowage replaces is terminating, an edit of it would be lost, and the loss of its orphan
# finalizer would delete its pods. The API server enforces this itself, so it holds while the manager is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stowage-recreate-guard
  labels: {{- include "stowage.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [UPDATE, DELETE]}
  matchConditions:
    {{- with .Values.watchNamespaces }}
    - {{ include "stowage.inNamespaces" . }}
    {{- end }}
    - name: being-replaced
      expression: >-
        has(oldObject.metadata.deletionTimestamp) && 'orphan' in oldObject.metadata.?finalizers.orValue([]) &&
        oldObject.metadata.?annotations[?'stowage.dev/recreating'].orValue('') == oldObject.metadata.uid
    - name: not-the-garbage-collector
      expression: {{ printf "!(request.userInfo.username in %s)" (toJson .Values.controllerUsers.garbageCollector) | quote }}
  variables:
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
  validations:
    # Removing the annotation, and nothing else, is the way out for an administrator.
    - expression: >-
        request.operation == 'UPDATE' && object.spec == oldObject.spec &&
        'orphan' in object.metadata.?finalizers.orValue([]) &&
        object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({}) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]) &&
        variables.annotations.all(key, key in oldObject.metadata.annotations) &&
        oldObject.metadata.annotations.all(key, key in variables.annotations
          ? variables.annotations[key] == oldObject.metadata.annotations[key] : key == 'stowage.dev/recreating')
      reason: Forbidden
      message: Stowage is recreating this StatefulSet while its pods keep running. Try again in a few seconds.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stowage-recreate-guard
  labels: {{- include "stowage.labels" . | nindent 4 }}
spec:
  policyName: stowage-recreate-guard
  validationActions: [Deny]
