# A ReplicaSet replaces a stopped pod at once. While a VolumeChange needs a Deployment's pods down, the API server itself refuses new
# ones on its PVCs. So no webhook is asked about pods, and it holds while the manager is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stowage-gate
  labels: {{- include "stowage.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: stowage.dev/v1alpha1, kind: VolumeChange}
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: stowage.dev/role, operator: DoesNotExist}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    {{- with .Values.watchNamespaces }}
    - {{ include "stowage.inNamespaces" . }}
    {{- end }}
    - name: holds-pods
      expression: >-
        params.?status.?step.orValue('') in (has(params.metadata.deletionTimestamp) ? ['Swapping'] : ['Evicting', 'Finishing', 'Swapping', 'Detaching', 'Growing'])
  variables:
    - name: claims
      expression: params.spec.?claims.orValue([]).map(claim, claim.name) + params.spec.?moves.orValue([]).map(move, move.name)
  validations:
    - expression: >-
        !object.spec.?volumes.orValue([]).exists(volume, has(volume.persistentVolumeClaim) && volume.persistentVolumeClaim.claimName in variables.claims)
      reason: Forbidden
      messageExpression: >-
        'Stowage is changing a PVC of this pod, which can start when VolumeChange ' + params.metadata.name + ' lets it.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stowage-gate
  labels: {{- include "stowage.labels" . | nindent 4 }}
spec:
  policyName: stowage-gate
  validationActions: [Deny]
  paramRef:
    selector:
      matchLabels: {stowage.dev/gate: "true"}
    parameterNotFoundAction: Allow
