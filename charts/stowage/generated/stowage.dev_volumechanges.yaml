---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: volumechanges.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: VolumeChange
    listKind: VolumeChangeList
    plural: volumechanges
    shortNames:
    - vchg
    singular: volumechange
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pod
      name: Pod
      type: string
    - jsonPath: .spec.operation
      name: Operation
      type: string
    - jsonPath: .spec.expansion
      name: Expansion
      type: string
    - jsonPath: .status.step
      name: Step
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: VolumeChange takes one pod's volumes through a change, step by
          step. A VolumePolicy creates it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: VolumeChangeSpec is the work to do. It never changes.
            properties:
              claims:
                description: Claims are the PVCs to grow.
                items:
                  description: ClaimChange pins one PVC, and gives its new size.
                  properties:
                    name:
                      description: Name is the PVC's. It defaults to <volume>-<pod>.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    size:
                      anyOf:
                      - type: integer
                      - type: string
                      description: Size is the size to grow to.
                      maxLength: 32
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    uid:
                      description: UID is the PVC's. Another PVC of the same name
                        is never touched.
                      maxLength: 64
                      type: string
                    volume:
                      description: Volume is the name of the claim template.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                  required:
                  - size
                  - uid
                  - volume
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .size
                    message: must be a size, such as 20Gi
                    rule: '[self.size].all(v, string(v).matches(''^[+]?[0-9]+([.][0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$''))'
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - volume
                x-kubernetes-list-type: map
              deployment:
                description: Deployment is the target, if that is a Deployment. Its
                  pods have no lasting names, so Pod is this name too.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              expansion:
                description: Expansion is Offline if the change may stop the pod.
                enum:
                - Online
                - Offline
                type: string
              moves:
                description: Moves are the PVCs that get another volume.
                items:
                  description: ClaimMove gives the PVC <volume>-<pod> another volume.
                  properties:
                    accessModes:
                      description: AccessModes are the new volume's, if those differ
                        from the old one's.
                      items:
                        type: string
                      maxItems: 4
                      type: array
                      x-kubernetes-list-type: atomic
                    from:
                      description: From are the sources of a fill.
                      items:
                        description: PinnedSource is a source and the UID of its PVC.
                        properties:
                          name:
                            description: Name is the PVC's. It defaults to <volume>-<pod>.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          path:
                            description: Path is the directory to copy into, relative
                              to the destination's root. Empty means that root.
                            maxLength: 255
                            pattern: ^(([^/.\x00]|[.][^/.\x00]|[.][.][^/\x00])[^/\x00]*(/([^/.\x00]|[.][^/.\x00]|[.][.][^/\x00])[^/\x00]*)*/?)?$
                            type: string
                          subPath:
                            description: SubPath is the directory to copy, relative
                              to the source's root. Empty means all of it.
                            maxLength: 255
                            pattern: ^(([^/.\x00]|[.][^/.\x00]|[.][.][^/\x00])[^/\x00]*(/([^/.\x00]|[.][^/.\x00]|[.][.][^/\x00])[^/\x00]*)*/?)?$
                            type: string
                          uid:
                            description: |-
                              UID is a type that holds unique ID values, including UUIDs.  Because we
                              don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                              intent and helps make sure that UIDs and names do not get conflated.
                            maxLength: 64
                            type: string
                          volume:
                            description: Volume is the name of a claim template, present
                              or past. It is skipped for a pod that has no such PVC.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - uid
                        - volume
                        type: object
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: Name is the PVC's, before and after. It defaults
                        to <volume>-<pod>.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    restore:
                      description: Restore is the kept PVC whose volume a rollback
                        puts back.
                      properties:
                        name:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          maxLength: 64
                          type: string
                      required:
                      - name
                      - uid
                      type: object
                    size:
                      allOf:
                      - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      - pattern: ^[+]?[0-9]+([.][0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      anyOf:
                      - type: integer
                      - type: string
                      description: Size is the new volume's.
                      maxLength: 32
                      x-kubernetes-int-or-string: true
                    storageClassName:
                      description: StorageClassName is the new volume's. Empty means
                        no class.
                      maxLength: 253
                      type: string
                    uid:
                      description: UID is that of the PVC that is replaced. A fill
                        has none.
                      maxLength: 64
                      type: string
                    volume:
                      description: Volume is the name of the claim template.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    volumeAttributesClassName:
                      description: VolumeAttributesClassName is the new volume's.
                      maxLength: 253
                      type: string
                  required:
                  - size
                  - volume
                  type: object
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - volume
                x-kubernetes-list-type: map
              operation:
                default: Grow
                description: Operation is the kind of work.
                enum:
                - Grow
                - Move
                - Fill
                - Rollback
                - Replace
                type: string
              pod:
                description: Pod is the name of the pod, which need not exist. For
                  a selected PVC, it is one that had the PVC mounted, if any did.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              policyGeneration:
                description: PolicyGeneration is the generation of the policy that
                  made this change. A later one may retry a failure at once.
                format: int64
                type: integer
              retry:
                description: Retry counts the failed restarts for the same sizes that
                  came before this change.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              selectedClaim:
                description: SelectedClaim is the target, if that is a PVC which the
                  policy's claimSelector matches.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              statefulSet:
                description: StatefulSet is the target, if that is a StatefulSet.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
            required:
            - expansion
            type: object
            x-kubernetes-validations:
            - message: a VolumeChange cannot be edited; edit its VolumePolicy
              rule: self == oldSelf
            - message: the operation Grow needs spec.claims
              rule: self.operation != 'Grow' || has(self.claims)
            - message: spec.moves belongs to the operations Move, Fill and Rollback
              rule: has(self.moves) == (self.operation in ['Move', 'Fill', 'Rollback'])
            - message: set exactly one of statefulSet and selectedClaim, or a deployment
              rule: '[has(self.statefulSet), has(self.selectedClaim), has(self.deployment)].exists_one(set,
                set)'
            - message: a change of a StatefulSet needs a pod
              rule: '!has(self.statefulSet) || has(self.pod)'
            - message: a PVC that a claimSelector matches only grows online
              rule: '!has(self.selectedClaim) || (self.operation == ''Grow'' && self.expansion
                == ''Online'')'
          status:
            default:
              step: Pending
            description: VolumeChangeStatus records each step before it is taken,
              so that the operator may stop at any instant.
            properties:
              committed:
                description: Committed means that the new volumes are whole and verified.
                  From here on the change always finishes the swap.
                type: boolean
              conditions:
                description: Conditions are Ready, Reconciling and Stalled.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      pattern: (Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: times must be as in RFC 3339
                  rule: self.all(c, c.lastTransitionTime.getFullYear() > 0)
              copy:
                description: Copy is the mover's progress.
                properties:
                  bytes:
                    format: int64
                    type: integer
                  bytesPerSecond:
                    format: int64
                    type: integer
                  caughtUp:
                    description: CaughtUp means that the data fits and has been copied
                      and verified, but for the latest writes.
                    type: boolean
                  cold:
                    description: Cold means that nothing can be copied until the pod
                      has stopped.
                    type: boolean
                  denied:
                    description: 'Denied means that the copy failed for a cause that
                      another try would meet again: a permission, a label or a kind
                      of file.'
                    type: boolean
                  downtimeSeconds:
                    description: DowntimeSeconds is how long a move is predicted to
                      hold its pod, besides the time that the pod takes to stop.
                    format: int64
                    type: integer
                  files:
                    format: int64
                    type: integer
                  inspecting:
                    description: Inspecting means that the new volumes are not yet
                      known to be empty. Nothing is copied until they are.
                    type: boolean
                  lostMovers:
                    description: LostMovers are the UIDs of mover pods that died or
                      had to be replaced.
                    items:
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  pass:
                    description: Pass counts the passes over the data, from 1. The
                      figures below are those of this pass.
                    format: int64
                    type: integer
                  remote:
                    description: Remote is set if the data goes to another node, over
                      the network.
                    properties:
                      from:
                        description: From is the node on which the old volumes are
                          read. It is empty until that is known.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      to:
                        description: To is the node on which the new volumes are written.
                          It is empty until that is known.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    type: object
                  rootDenied:
                    description: RootDenied means that a mover lacked a permission
                      although it was root, as on NFS with root squashing.
                    type: boolean
                  runAs:
                    description: RunAs is who the mover has turned out to have to
                      be, where the workload's own user and groups could not copy.
                    properties:
                      fsGroup:
                        description: FSGroup opens the top directory of a new volume
                          to a mover that may not be root, where the workload has
                          no fsGroup.
                        format: int64
                        type: integer
                      groups:
                        description: Groups are those of the files.
                        items:
                          format: int64
                          type: integer
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                      user:
                        format: int64
                        type: integer
                    type: object
                  secondsLeft:
                    format: int64
                    type: integer
                  sourceFSGroup:
                    description: SourceFSGroup is the fsGroup of the pod that used
                      a fill's sources when it began.
                    format: int64
                    type: integer
                  totalBytes:
                    format: int64
                    type: integer
                  totalFiles:
                    format: int64
                    type: integer
                  whyCold:
                    description: WhyCold is the cause of that, in words.
                    type: string
                  whyUntracked:
                    description: WhyUntracked is why that prediction includes reading
                      a large file whole, although the write tracker is enabled.
                    type: string
                type: object
              hold:
                description: Hold describes the pod that an offline change stops.
                properties:
                  podUID:
                    description: PodUID is the pod's. Its replacement is never stopped
                      by the same change.
                    type: string
                  resizerWokenTime:
                    description: ResizerWokenTime is when the CSI resizer was last
                      made to retry ahead of its back-off.
                    format: date-time
                    pattern: (Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time as in RFC 3339
                      rule: self.getFullYear() > 0
                  since:
                    description: Since is when the pod was evicted. maxDowntime counts
                      from here.
                    format: date-time
                    pattern: (Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time as in RFC 3339
                      rule: self.getFullYear() > 0
                  wasReady:
                    description: WasReady says whether the pod was Ready before. If
                      so, the change lasts until its replacement is.
                    type: boolean
                required:
                - podUID
                type: object
              moves:
                description: Moves has an entry for each of the spec's.
                items:
                  description: MoveStatus names the volumes of one PVC's move.
                  properties:
                    audit:
                      description: Audit is the order, in JSON, for the audit of the
                        old volume, if that needs one. It is written with the commit.
                      maxLength: 16384
                      type: string
                    holdsData:
                      description: HoldsData means that the new volume has files already,
                        or may have and is of a class that retains. It is neither
                        written nor deleted.
                      type: boolean
                    newClaimUID:
                      description: NewClaimUID is that of the PVC which holds the
                        new volume until the swap.
                      maxLength: 64
                      type: string
                    newVolume:
                      description: NewVolume is the PersistentVolume that it gets.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    oldRequest:
                      allOf:
                      - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      - pattern: ^[+]?[0-9]+([.][0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      anyOf:
                      - type: integer
                      - type: string
                      description: OldRequest is the size that the PVC asked for.
                        The PVC that keeps its volume asks for no more.
                      maxLength: 32
                      x-kubernetes-int-or-string: true
                    oldVolume:
                      description: OldVolume is the PersistentVolume that the PVC
                        had.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    successor:
                      description: Successor is the manifest, in JSON, of the PVC
                        that the swap creates. It is written with the commit.
                      type: string
                    volume:
                      description: Volume is the name of the claim template.
                      type: string
                  required:
                  - volume
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - volume
                x-kubernetes-list-type: map
              step:
                description: Step is what the change is doing, or how it ended.
                enum:
                - Pending
                - Copying
                - Evicting
                - Finishing
                - Swapping
                - Detaching
                - Growing
                - Resuming
                - Succeeded
                - Failed
                - Cancelled
                type: string
              stepTime:
                description: StepTime is when that step began.
                format: date-time
                pattern: (Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
                x-kubernetes-validations:
                - message: must be a time as in RFC 3339
                  rule: self.getFullYear() > 0
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
