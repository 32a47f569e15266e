---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: volumepolicies.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: VolumePolicy
    listKind: VolumePolicyList
    plural: volumepolicies
    shortNames:
    - vpol
    singular: volumepolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.allow
      name: Allow
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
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
        description: VolumePolicy says what the volumes of some StatefulSets should
          be, and what Stowage may do to get there.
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
            description: VolumePolicySpec is what a user declares.
            properties:
              allow:
                default: Online
                description: Allow is the most disruptive thing that Stowage may do.
                  Each level includes those before it.
                enum:
                - Online
                - Restart
                - Move
                - Shrink
                type: string
              keepReplaced:
                default: 72h
                description: 'KeepReplaced is how long a replaced volume stays for
                  a rollback: a duration, or Forever.'
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be Forever or a duration in hours, minutes or seconds,
                    such as 72h
                  rule: self.matches('^(Forever|([0-9]{1,5}([.][0-9]+)?(h|m|s))+)$')
              maxDowntime:
                default: 15m
                description: MaxDowntime is how long a pod may be held. After that
                  it is released, and the rollout stalls.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 1s, such as 90s, 15m or
                    2h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(h|m|s|ms))+$') && duration(self)
                    >= duration('1s')
              maxUnavailable:
                default: 1
                description: MaxUnavailable is how many of all the targeted pods may
                  be down, for any reason, once a Ready pod is evicted.
                format: int32
                maximum: 2147483647
                minimum: 1
                type: integer
              mover:
                description: Mover configures the pod that copies data.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations are put on the mover.
                    maxProperties: 64
                    type: object
                  bandwidth:
                    allOf:
                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    - pattern: ^[+]?[0-9]+([.][0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    anyOf:
                    - type: integer
                    - type: string
                    description: Bandwidth is the most that is read per second, such
                      as 50Mi. It also slows a cold copy, but never the last pass.
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be from 1Mi to 1Ti, such as 50Mi
                      rule: '!quantity(string(self)).isLessThan(quantity(''1Mi''))
                        && !quantity(string(self)).isGreaterThan(quantity(''1Ti''))'
                  copy:
                    description: |-
                      Copy is Auto, Warm or Cold. Auto, the default, copies while the pod runs, and if the driver or SELinux refuses a second
                      mount, while it is stopped. Warm stalls instead. Cold always stops the pod first.
                    enum:
                    - Auto
                    - Warm
                    - Cold
                    type: string
                  imagePullSecrets:
                    description: ImagePullSecrets are added to the workload's own,
                      to pull Stowage's image.
                    items:
                      description: |-
                        LocalObjectReference contains enough information to let you locate the
                        referenced object inside the same namespace.
                      properties:
                        name:
                          default: ""
                          description: |-
                            Name of the referent.
                            This field is effectively required, but due to backwards compatibility is
                            allowed to be empty. Instances of this type with an empty value here are
                            almost certainly wrong.
                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                          type: string
                      type: object
                      x-kubernetes-map-type: atomic
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  labels:
                    additionalProperties:
                      type: string
                    description: |-
                      Labels are put on the mover. They may not get it selected by a Service, a PodDisruptionBudget or the StatefulSet.
                      Without them it gets those of the workload's labels that admission demands.
                    maxProperties: 64
                    type: object
                  ownership:
                    description: |-
                      Ownership is Exact, the default, or Group. With Group, a mover that is not root takes over the files of other users,
                      such as a sidecar's. Each keeps its group, which gets its owner's permissions.
                    enum:
                    - Exact
                    - Group
                    type: string
                  priorityClassName:
                    description: PriorityClassName replaces the workload's.
                    maxLength: 253
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                    type: string
                  resources:
                    description: Resources replace the default requests. What a ResourceQuota
                      or a LimitRange demands besides is added.
                    properties:
                      limits:
                        description: Compute is an amount of processor and memory.
                        properties:
                          cpu:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[+]?[0-9]+([.][0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            anyOf:
                            - type: integer
                            - type: string
                            maxLength: 32
                            x-kubernetes-int-or-string: true
                          memory:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[+]?[0-9]+([.][0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            anyOf:
                            - type: integer
                            - type: string
                            maxLength: 32
                            x-kubernetes-int-or-string: true
                        type: object
                      requests:
                        description: Compute is an amount of processor and memory.
                        properties:
                          cpu:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[+]?[0-9]+([.][0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            anyOf:
                            - type: integer
                            - type: string
                            maxLength: 32
                            x-kubernetes-int-or-string: true
                          memory:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[+]?[0-9]+([.][0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            anyOf:
                            - type: integer
                            - type: string
                            maxLength: 32
                            x-kubernetes-int-or-string: true
                        type: object
                    type: object
                  securityContext:
                    description: SecurityContext is laid over the workload's user
                      and groups. With runAsUser or runAsNonRoot, the mover never
                      becomes root by itself.
                    properties:
                      appArmorProfile:
                        description: |-
                          appArmorProfile is the AppArmor options to use by the containers in this pod.
                          Note that this field cannot be set when spec.os.name is windows.
                        properties:
                          localhostProfile:
                            description: |-
                              localhostProfile indicates a profile loaded on the node that should be used.
                              The profile must be preconfigured on the node to work.
                              Must match the loaded name of the profile.
                              Must be set if and only if type is "Localhost".
                            type: string
                          type:
                            description: |-
                              type indicates which kind of AppArmor profile will be applied.
                              Valid options are:
                                Localhost - a profile pre-loaded on the node.
                                RuntimeDefault - the container runtime's default profile.
                                Unconfined - no AppArmor enforcement.
                            type: string
                        required:
                        - type
                        type: object
                      fsGroup:
                        description: |-
                          A special supplemental group that applies to all containers in a pod.
                          Some volume types allow the Kubelet to change the ownership of that volume
                          to be owned by the pod:

                          1. The owning GID will be the FSGroup
                          2. The setgid bit is set (new files created in the volume will be owned by FSGroup)
                          3. The permission bits are OR'd with rw-rw----

                          If unset, the Kubelet will not modify the ownership and permissions of any volume.
                          Note that this field cannot be set when spec.os.name is windows.
                        format: int64
                        type: integer
                      fsGroupChangePolicy:
                        description: |-
                          fsGroupChangePolicy defines behavior of changing ownership and permission of the volume
                          before being exposed inside Pod. This field will only apply to
                          volume types which support fsGroup based ownership(and permissions).
                          It will have no effect on ephemeral volume types such as: secret, configmaps
                          and emptydir.
                          Valid values are "OnRootMismatch" and "Always". If not specified, "Always" is used.
                          Note that this field cannot be set when spec.os.name is windows.
                        type: string
                      runAsGroup:
                        description: |-
                          The GID to run the entrypoint of the container process.
                          Uses runtime default if unset.
                          May also be set in SecurityContext.  If set in both SecurityContext and
                          PodSecurityContext, the value specified in SecurityContext takes precedence
                          for that container.
                          Note that this field cannot be set when spec.os.name is windows.
                        format: int64
                        type: integer
                      runAsNonRoot:
                        description: |-
                          Indicates that the container must run as a non-root user.
                          If true, the Kubelet will validate the image at runtime to ensure that it
                          does not run as UID 0 (root) and fail to start the container if it does.
                          If unset or false, no such validation will be performed.
                          May also be set in SecurityContext.  If set in both SecurityContext and
                          PodSecurityContext, the value specified in SecurityContext takes precedence.
                        type: boolean
                      runAsUser:
                        description: |-
                          The UID to run the entrypoint of the container process.
                          Defaults to user specified in image metadata if unspecified.
                          May also be set in SecurityContext.  If set in both SecurityContext and
                          PodSecurityContext, the value specified in SecurityContext takes precedence
                          for that container.
                          Note that this field cannot be set when spec.os.name is windows.
                        format: int64
                        type: integer
                      seLinuxChangePolicy:
                        description: |-
                          seLinuxChangePolicy defines how the container's SELinux label is applied to all volumes used by the Pod.
                          It has no effect on nodes that do not support SELinux or to volumes does not support SELinux.
                          Valid values are "MountOption" and "Recursive".

                          "Recursive" means relabeling of all files on all Pod volumes by the container runtime.
                          This may be slow for large volumes, but allows mixing privileged and unprivileged Pods sharing the same volume on the same node.

                          "MountOption" mounts all eligible Pod volumes with `-o context` mount option.
                          This requires all Pods that share the same volume to use the same SELinux label.
                          It is not possible to share the same volume among privileged and unprivileged Pods.
                          Eligible volumes are in-tree FibreChannel and iSCSI volumes, and all CSI volumes
                          whose CSI driver announces SELinux support by setting spec.seLinuxMount: true in their
                          CSIDriver instance. Other volumes are always re-labelled recursively.

                          If not specified, "MountOption" is used.

                          This field affects only Pods that have SELinux label set, either in PodSecurityContext or in SecurityContext of all containers.

                          All Pods that use the same volume should use the same seLinuxChangePolicy, otherwise some pods can get stuck in ContainerCreating state.
                          Note that this field cannot be set when spec.os.name is windows.
                        type: string
                      seLinuxOptions:
                        description: |-
                          The SELinux context to be applied to all containers.
                          If unspecified, the container runtime will allocate a random SELinux context for each
                          container.  May also be set in SecurityContext.  If set in
                          both SecurityContext and PodSecurityContext, the value specified in SecurityContext
                          takes precedence for that container.
                          Note that this field cannot be set when spec.os.name is windows.
                        properties:
                          level:
                            description: Level is SELinux level label that applies
                              to the container.
                            type: string
                          role:
                            description: Role is a SELinux role label that applies
                              to the container.
                            type: string
                          type:
                            description: Type is a SELinux type label that applies
                              to the container.
                            type: string
                          user:
                            description: User is a SELinux user label that applies
                              to the container.
                            type: string
                        type: object
                      seccompProfile:
                        description: |-
                          The seccomp options to use by the containers in this pod.
                          Note that this field cannot be set when spec.os.name is windows.
                        properties:
                          localhostProfile:
                            description: |-
                              localhostProfile indicates a profile defined in a file on the node should be used.
                              The profile must be preconfigured on the node to work.
                              Must be a descending path, relative to the kubelet's configured seccomp profile location.
                              Must be set if type is "Localhost". Must NOT be set for any other type.
                            type: string
                          type:
                            description: |-
                              type indicates which kind of seccomp profile will be applied.
                              Valid options are:

                              Localhost - a profile defined in a file on the node should be used.
                              RuntimeDefault - the container runtime default profile should be used.
                              Unconfined - no profile should be applied.
                            type: string
                        required:
                        - type
                        type: object
                      supplementalGroups:
                        description: |-
                          A list of groups applied to the first process run in each container, in
                          addition to the container's primary GID and fsGroup (if specified).  If
                          the SupplementalGroupsPolicy feature is enabled, the
                          supplementalGroupsPolicy field determines whether these are in addition
                          to or instead of any group memberships defined in the container image.
                          If unspecified, no additional groups are added, though group memberships
                          defined in the container image may still be used, depending on the
                          supplementalGroupsPolicy field.
                          Note that this field cannot be set when spec.os.name is windows.
                        items:
                          format: int64
                          type: integer
                        type: array
                        x-kubernetes-list-type: atomic
                      supplementalGroupsPolicy:
                        description: |-
                          Defines how supplemental groups of the first container processes are calculated.
                          Valid values are "Merge" and "Strict". If not specified, "Merge" is used.
                          (Alpha) Using the field requires the SupplementalGroupsPolicy feature gate to be enabled
                          and the container runtime must implement support for this feature.
                          Note that this field cannot be set when spec.os.name is windows.
                        type: string
                      sysctls:
                        description: |-
                          Sysctls hold a list of namespaced sysctls used for the pod. Pods with unsupported
                          sysctls (by the container runtime) might fail to launch.
                          Note that this field cannot be set when spec.os.name is windows.
                        items:
                          description: Sysctl defines a kernel parameter to be set
                          properties:
                            name:
                              description: Name of a property to set
                              type: string
                            value:
                              description: Value of a property to set
                              type: string
                          required:
                          - name
                          - value
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      windowsOptions:
                        description: |-
                          The Windows specific settings applied to all containers.
                          If unspecified, the options within a container's SecurityContext will be used.
                          If set in both SecurityContext and PodSecurityContext, the value specified in SecurityContext takes precedence.
                          Note that this field cannot be set when spec.os.name is linux.
                        properties:
                          gmsaCredentialSpec:
                            description: |-
                              GMSACredentialSpec is where the GMSA admission webhook
                              (https://github.com/kubernetes-sigs/windows-gmsa) inlines the contents of the
                              GMSA credential spec named by the GMSACredentialSpecName field.
                            type: string
                          gmsaCredentialSpecName:
                            description: GMSACredentialSpecName is the name of the
                              GMSA credential spec to use.
                            type: string
                          hostProcess:
                            description: |-
                              HostProcess determines if a container should be run as a 'Host Process' container.
                              All of a Pod's containers must have the same effective HostProcess value
                              (it is not allowed to have a mix of HostProcess containers and non-HostProcess containers).
                              In addition, if HostProcess is true then HostNetwork must also be set to true.
                            type: boolean
                          runAsUserName:
                            description: |-
                              The UserName in Windows to run the entrypoint of the container process.
                              Defaults to the user specified in image metadata if unspecified.
                              May also be set in PodSecurityContext. If set in both SecurityContext and
                              PodSecurityContext, the value specified in SecurityContext takes precedence.
                            type: string
                        type: object
                    type: object
                  serviceAccountName:
                    description: ServiceAccountName replaces the workload's. The mover
                      mounts no token.
                    maxLength: 253
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                    type: string
                type: object
              onDrain:
                description: |-
                  OnDrain is Stay or Move. With Move, the eviction of a pod from a cordoned or tainted node moves the volumes that tie it there.
                  It defaults to Stay, as a drain for a reboot should copy nothing.
                enum:
                - Stay
                - Move
                type: string
              paused:
                description: Paused starts no change, and releases any held pod. Edits
                  of the claim templates are still recorded.
                type: boolean
              rollback:
                description: Rollback puts replaced volumes back. An entry acts once,
                  and can then be removed.
                items:
                  description: Rollback asks for a replaced volume to be put back.
                  properties:
                    leaveLaterWritesBehind:
                      description: LeaveLaterWritesBehind must be true. What was written
                        since the move stays on the volume that the rollback replaces.
                      type: boolean
                      x-kubernetes-validations:
                      - message: 'must be true: the pod will not see what it has written
                          since the move'
                        rule: self
                    to:
                      description: To is the name of a kept PVC, as status.replaced
                        lists it.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                  required:
                  - leaveLaterWritesBehind
                  - to
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - to
                x-kubernetes-list-type: map
              target:
                description: Target picks StatefulSets, a Deployment or PVCs in the
                  policy's namespace.
                properties:
                  claimSelector:
                    description: ClaimSelector matches the labels of any PVCs. They
                      are only ever grown online.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-validations:
                    - message: an empty selector would match every PVC; give matchLabels
                        or matchExpressions
                      rule: (has(self.matchLabels) && size(self.matchLabels) > 0)
                        || (has(self.matchExpressions) && size(self.matchExpressions)
                        > 0)
                    - message: may have 64 labels, and 64 expressions with 1000 values
                        in all
                      rule: '(!has(self.matchLabels) || size(self.matchLabels) <=
                        64) && (!has(self.matchExpressions) || (size(self.matchExpressions)
                        <= 64 && self.matchExpressions.map(e, has(e.values) ? size(e.values)
                        : 0).sum() <= 1000))'
                  deployment:
                    description: Deployment is the name of one Deployment. Its volumes
                      are the PVCs that its pod template names.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  selector:
                    description: Selector matches the labels of StatefulSets, not
                      those of their pods.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-validations:
                    - message: an empty selector would match every StatefulSet; give
                        matchLabels or matchExpressions
                      rule: (has(self.matchLabels) && size(self.matchLabels) > 0)
                        || (has(self.matchExpressions) && size(self.matchExpressions)
                        > 0)
                    - message: may have 64 labels, and 64 expressions with 1000 values
                        in all
                      rule: '(!has(self.matchLabels) || size(self.matchLabels) <=
                        64) && (!has(self.matchExpressions) || (size(self.matchExpressions)
                        <= 64 && self.matchExpressions.map(e, has(e.values) ? size(e.values)
                        : 0).sum() <= 1000))'
                  statefulSet:
                    description: StatefulSet is the name of one StatefulSet.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set exactly one of statefulSet, selector and claimSelector,
                    or a deployment
                  rule: '[has(self.statefulSet), has(self.selector), has(self.claimSelector),
                    has(self.deployment)].exists_one(set, set)'
              templateSync:
                default: Auto
                description: TemplateSync says whether a StatefulSet is recreated,
                  with its pods running, to store edited claim templates.
                enum:
                - Auto
                - Recreate
                - Keep
                type: string
              volumes:
                description: |-
                  Volumes overrides claim templates, by name. An override changes PVCs and never the StatefulSet.
                  With claimSelector there is one entry, of any name, for all the selected PVCs.
                items:
                  description: Volume overrides one claim template.
                  properties:
                    allow:
                      description: Allow holds this volume to less than spec.allow.
                        It never permits more.
                      enum:
                      - Online
                      - Restart
                      - Move
                      - Shrink
                      type: string
                    autoGrow:
                      description: AutoGrow enlarges each PVC before it fills.
                      properties:
                        cooldown:
                          description: |-
                            Cooldown is the least time from one change of a volume to its next automatic growth. The default is none, or
                            what the chart lists for the provisioner.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration, such as 0s, 10m or 6h
                            rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(h|m|s|ms))+$')
                        limit:
                          anyOf:
                          - type: integer
                          - type: string
                          description: Limit is the size that no PVC is grown past.
                          maxLength: 32
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        lookAhead:
                          default: true
                          description: |-
                            LookAhead also grows a PVC that is below the threshold, if at its rate of filling it could be full before
                            the next statistics have been acted on.
                          type: boolean
                        step:
                          default: 25%
                          description: 'Step is the least that a PVC grows by, if
                            its quota has the room: a percentage of its size, or a
                            quantity.'
                          maxLength: 32
                          x-kubernetes-int-or-string: true
                        threshold:
                          default: 80%
                          description: 'Threshold is how full a filesystem may get:
                            a percentage of its bytes and inodes, or the space to
                            keep free.'
                          maxLength: 32
                          x-kubernetes-int-or-string: true
                      required:
                      - limit
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .threshold
                        message: must be a percentage from 1% to 99%, such as 80%,
                          or the space to keep free, such as 5Gi
                        rule: '!has(self.threshold) || [self.threshold].all(v, type(v)
                          == string && (v.matches(''^[1-9][0-9]?%$'') || (v.matches(''^[0-9]{1,15}([.][0-9]{1,3})?([KMGTP]i|[kMGTP])$'')
                          && !quantity(v).isLessThan(quantity(''1Mi'')) && !quantity(v).isGreaterThan(quantity(''1Ei'')))))'
                      - fieldPath: .step
                        message: must be a percentage from 1% to 999%, such as 25%,
                          or a size, such as 10Gi
                        rule: '!has(self.step) || [self.step].all(v, type(v) == string
                          && (v.matches(''^[1-9][0-9]{0,2}%$'') || (v.matches(''^[0-9]{1,15}([.][0-9]{1,3})?([KMGTP]i|[kMGTP])$'')
                          && !quantity(v).isLessThan(quantity(''1Mi'')) && !quantity(v).isGreaterThan(quantity(''1Ei'')))))'
                      - fieldPath: .limit
                        message: must be a size from 1Mi to 1Ei, such as 1Ti
                        rule: '[self.limit].all(v, string(v).matches(''^[0-9]+([.][0-9]+)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$'')
                          && !quantity(string(v)).isLessThan(quantity(''1Mi'')) &&
                          !quantity(string(v)).isGreaterThan(quantity(''1Ei'')))'
                    autoShrink:
                      description: 'AutoShrink moves each PVC that stays mostly empty
                        to a smaller volume. It needs allow: Shrink.'
                      properties:
                        below:
                          default: 30%
                          description: Below is the share of its bytes and inodes
                            that a filesystem has to stay under.
                          maxLength: 8
                          type: string
                          x-kubernetes-validations:
                          - message: must be a percentage from 1% to 99%, such as
                              30%
                            rule: self.matches('^[1-9][0-9]?%$')
                        for:
                          default: 168h
                          description: For is how long it has to be seen to stay there.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration of at least 10s in hours,
                              minutes or seconds, such as 168h
                            rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(h|m|s))+$')
                              && duration(self) >= duration('10s')
                        to:
                          default: 60%
                          description: To is how full the new volume would have been
                            at the peak of that time.
                          maxLength: 8
                          type: string
                          x-kubernetes-validations:
                          - message: must be a percentage from 1% to 99%, such as
                              30%
                            rule: self.matches('^[1-9][0-9]?%$')
                      type: object
                      x-kubernetes-validations:
                      - message: below must be less than to
                        rule: '!self.below.matches(''^[1-9][0-9]?%$'') || !self.to.matches(''^[1-9][0-9]?%$'')
                          || int(self.below.split(''%'')[0]) < int(self.to.split(''%'')[0])'
                    expansion:
                      default: Auto
                      description: Expansion says whether the volume can grow while
                        attached. Auto asks its class.
                      enum:
                      - Auto
                      - Online
                      - Offline
                      type: string
                    from:
                      description: From fills this volume from others before a pod
                        first starts on it. The sources are kept.
                      items:
                        description: Source is a volume, or a directory of one, that
                          another is filled from.
                        properties:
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
                          volume:
                            description: Volume is the name of a claim template, present
                              or past. It is skipped for a pod that has no such PVC.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - volume
                        type: object
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: atomic
                    mayStart:
                      description: |-
                        MayStart lets an edit of the claim templates start pods on this volume in place of their data. Without it, or a from,
                        such an edit is refused. The entry may then name any volume of the pod, and one that it has yet to get.
                      items:
                        description: VolumeState is what a volume has in place of
                          a pod's data.
                        enum:
                        - Empty
                        - Stale
                        type: string
                      maxItems: 2
                      type: array
                      x-kubernetes-list-type: set
                    name:
                      description: Name is the name of the claim template, or of the
                        volume in a Deployment's pod template.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    size:
                      anyOf:
                      - type: integer
                      - type: string
                      description: 'Size replaces the template''s size. It is a floor,
                        but under allow: Shrink and with neither autoGrow nor autoShrink
                        it is exact.'
                      maxLength: 32
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    storageClassName:
                      description: StorageClassName replaces the template's class.
                        An existing PVC of another class has to move.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    volumeAttributesClassName:
                      description: VolumeAttributesClassName replaces the template's.
                        PVCs get it in place.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .size
                    message: must be a size from 1Mi to 1Ei, such as 20Gi
                    rule: '!has(self.size) || [self.size].all(v, string(v).matches(''^[0-9]+([.][0-9]+)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$'')
                      && !quantity(string(v)).isLessThan(quantity(''1Mi'')) && !quantity(string(v)).isGreaterThan(quantity(''1Ei'')))'
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              window:
                description: Window confines the start of restarts and moves, but
                  for a disk that is about to fill, a rollback, a drain and a pod
                  that is down.
                properties:
                  duration:
                    description: Duration is how long it stays open.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1m, such as 90m or 3h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(h|m|s))+$') &&
                        duration(self) >= duration('1m')
                  schedule:
                    description: Schedule is when it opens, as in a CronJob, such
                      as "0 2 * * SAT" or "@daily".
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must have five fields, such as 0 2 * * SAT, or be a
                        name such as @daily; the time zone goes in timeZone
                      rule: self.matches('^ *(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|[^
                        =@]+( +[^ =@]+){4}) *$')
                  timeZone:
                    description: TimeZone is that of the schedule, such as Europe/Berlin.
                      The default is UTC.
                    maxLength: 64
                    type: string
                required:
                - duration
                - schedule
                type: object
            required:
            - target
            type: object
            x-kubernetes-validations:
            - message: 'a rollback needs allow: Move or Shrink'
              rule: '!has(self.rollback) || size(self.rollback) == 0 || self.allow
                in [''Move'', ''Shrink'']'
            - message: 'onDrain: Move needs allow: Move or Shrink'
              rule: '!has(self.onDrain) || self.onDrain != ''Move'' || self.allow
                in [''Move'', ''Shrink'']'
            - message: 'autoShrink needs allow: Shrink'
              rule: '!has(self.volumes) || self.volumes.all(v, !has(v.autoShrink)
                || (self.allow == ''Shrink'' && (!has(v.allow) || v.allow == ''Shrink'')))'
            - message: claimSelector only grows PVCs online, so allow must be Online
              rule: '!has(self.target.claimSelector) || self.allow == ''Online'''
            - message: with claimSelector, one entry in volumes applies to every selected
                PVC; write a policy for each group of PVCs
              rule: '!has(self.target.claimSelector) || !has(self.volumes) || size(self.volumes)
                <= 1'
            - message: with claimSelector, a volume takes only size, autoGrow and
                expansion
              rule: '!has(self.target.claimSelector) || !has(self.volumes) || self.volumes.all(v,
                !has(v.storageClassName) && !has(v.volumeAttributesClassName) && !has(v.from))'
            - message: 'onDrain: Move is only for StatefulSets'
              rule: '!has(self.target.deployment) || !has(self.onDrain) || self.onDrain
                != ''Move'''
            - message: from, mayStart and autoShrink are only for StatefulSets
              rule: '!has(self.target.deployment) || !has(self.volumes) || self.volumes.all(v,
                !has(v.from) && !has(v.mayStart) && !has(v.autoShrink))'
          status:
            default: {}
            description: VolumePolicyStatus is what Stowage last saw.
            properties:
              claims:
                description: Claims has a row for each targeted PVC.
                items:
                  description: ClaimStatus compares one PVC with what is declared
                    for it.
                  properties:
                    capacity:
                      allOf:
                      - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      - pattern: ^[+-]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?0*[0-9]{1,3})?$
                      anyOf:
                      - type: integer
                      - type: string
                      description: Capacity is the size that it has. It is absent
                        until the PVC is bound.
                      maxLength: 64
                      x-kubernetes-int-or-string: true
                    declared:
                      allOf:
                      - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      - pattern: ^[+-]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?0*[0-9]{1,3})?$
                      anyOf:
                      - type: integer
                      - type: string
                      description: Declared is the size that the PVC should have at
                        least.
                      maxLength: 64
                      x-kubernetes-int-or-string: true
                    idle:
                      description: Idle marks a PVC that no pod mounts, such as one
                        left by a scale-down. It never keeps the policy from being
                        Ready.
                      type: boolean
                    name:
                      description: Name is the name of the PVC.
                      type: string
                    pod:
                      description: Pod is the pod that the PVC belongs to, whether
                        or not it exists. For a selected PVC it is one that mounts
                        it, if any.
                      type: string
                    reason:
                      description: Reason says why the PVC is stalled.
                      type: string
                    shrinkAt:
                      description: ShrinkAt is when autoShrink makes the PVC smaller,
                        if it stays as empty as it is. A window may put that off.
                      format: date-time
                      pattern: (Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                      type: string
                      x-kubernetes-validations:
                      - message: must be a time as in RFC 3339
                        rule: self.getFullYear() > 0
                    state:
                      description: State says how far the PVC is.
                      type: string
                    target:
                      allOf:
                      - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      - pattern: ^[+-]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?0*[0-9]{1,3})?$
                      anyOf:
                      - type: integer
                      - type: string
                      description: Target is the size that autoGrow is taking the
                        PVC to. It is absent once the PVC has it.
                      maxLength: 64
                      x-kubernetes-int-or-string: true
                    usage:
                      description: Usage is absent while there are no statistics,
                        as for a PVC that no pod mounts.
                      properties:
                        availableBytes:
                          format: int64
                          type: integer
                        freeInodes:
                          format: int64
                          type: integer
                        fullAt:
                          description: FullAt is when the bytes or inodes would run
                            out, at the present size and rate. It is absent unless
                            they are filling.
                          format: date-time
                          pattern: (Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                          type: string
                          x-kubernetes-validations:
                          - message: must be a time as in RFC 3339
                            rule: self.getFullYear() > 0
                        usedBytes:
                          description: UsedBytes and AvailableBytes are as df shows
                            them.
                          format: int64
                          type: integer
                        usedInodes:
                          description: UsedInodes and FreeInodes are absent for a
                            filesystem that does not count them.
                          format: int64
                          type: integer
                      required:
                      - availableBytes
                      - usedBytes
                      type: object
                    volume:
                      description: Volume is the name of the claim template, or of
                        the entry in volumes.
                      type: string
                  required:
                  - declared
                  - name
                  - state
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: Conditions are Ready, Reconciling, Stalled, TemplatesSynced,
                  UsageKnown, WebhookReachable and, if a volume has from, Prepared.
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
              observedGeneration:
                default: -1
                description: |-
                  ObservedGeneration is the generation of the spec that this status describes. It starts at -1, so that tools do
                  not take a new policy for a finished one.
                format: int64
                type: integer
              replaced:
                description: Replaced lists the volumes that can be rolled back to.
                items:
                  description: ReplacedVolume is a volume that a move or a rollback
                    has taken from a pod.
                  properties:
                    audit:
                      description: Audit is absent unless the move relied on the write
                        tracker. Until it is Passed, the volume does not expire.
                      enum:
                      - Pending
                      - Failed
                      - Passed
                      - Differs
                      - Acknowledged
                      type: string
                    claim:
                      description: Claim is the PVC that it used to be.
                      type: string
                    expires:
                      description: Expires is when it is released. It is absent for
                        one that is kept for ever.
                      format: date-time
                      pattern: (Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                      type: string
                      x-kubernetes-validations:
                      - message: must be a time as in RFC 3339
                        rule: self.getFullYear() > 0
                    name:
                      description: Name is that of the PVC that keeps it.
                      type: string
                    place:
                      description: Place is the node or zone that its volume is tied
                        to, if it is, as the PV's node affinity names it. Removing
                        that node loses the volume.
                      type: string
                  required:
                  - claim
                  - name
                  type: object
                maxItems: 10000
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
