---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: etcdclusters.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: EtcdCluster
    listKind: EtcdClusterList
    plural: etcdclusters
    shortNames:
    - etcd
    singular: etcdcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.summary.members
      name: Members
      type: string
    - jsonPath: .status.summary.disks
      name: Disks
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.backup.time
      name: Backup
      type: date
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
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: EtcdCluster is an etcd cluster. Clients use the Service of its
          name, on port 2379, and the Secret <name>-client.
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
            default: {}
            description: EtcdClusterSpec is what a user declares.
            properties:
              backup:
                description: Backup takes verified snapshots on a schedule.
                properties:
                  claimName:
                    description: ClaimName names a PVC of yours in the cluster's namespace.
                      Stowage never deletes it.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  keep:
                    default: 5
                    description: Keep is how many of this cluster's snapshots stay.
                    format: int32
                    maximum: 1000
                    minimum: 1
                    type: integer
                  resources:
                    description: Resources are those of the pods that take snapshots,
                      and of one that restores.
                    properties:
                      claims:
                        description: |-
                          Claims lists the names of resources, defined in spec.resourceClaims,
                          that are used by this container.

                          This field depends on the
                          DynamicResourceAllocation feature gate.

                          This field is immutable. It can only be set for containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: |-
                                Name must match the name of one entry in pod.spec.resourceClaims of
                                the Pod where this field is used. It makes that resource available
                                inside a container.
                              type: string
                            request:
                              description: |-
                                Request is the name chosen for a request in the referenced claim.
                                If empty, everything from the claim is made available, otherwise
                                only the result of this request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]{1,30}(\.[0-9]{0,30})?)|(\.[0-9]{1,30}))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Limits describes the maximum amount of compute resources allowed.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]{1,30}(\.[0-9]{0,30})?)|(\.[0-9]{1,30}))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Requests describes the minimum amount of compute resources required.
                          If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                          otherwise to an implementation-defined value. Requests cannot exceed Limits.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                    type: object
                  schedule:
                    description: Schedule is as in a CronJob, such as "0 * * * *"
                      or "@daily".
                    maxLength: 128
                    minLength: 1
                    type: string
                required:
                - claimName
                - schedule
                type: object
              config:
                additionalProperties:
                  description: Setting is the value of a server's setting, as text.
                  maxLength: 2048
                  type: string
                description: Config holds etcd's flags, by name and without the dashes
                  in front. A change rolls the members.
                maxProperties: 128
                type: object
                x-kubernetes-validations:
                - message: the name of a setting is lower-case letters, digits and
                    dashes, such as snapshot-count
                  rule: self.all(name, name.matches('^[a-z][-a-z0-9]{0,99}$'))
                - messageExpression: '''Stowage owns the setting '' + [''advertise-client-urls'',
                    ''auto-tls'', ''cert-file'', ''client-cert-allowed-hostname'',
                    ''client-cert-auth'', ''client-cert-file'', ''client-key-file'',
                    ''config-file'', ''data-dir'', ''discovery'', ''discovery-endpoints'',
                    ''discovery-srv'', ''discovery-token'', ''force-new-cluster'',
                    ''help'', ''initial-advertise-peer-urls'', ''initial-cluster'',
                    ''initial-cluster-state'', ''initial-cluster-token'', ''key-file'',
                    ''listen-client-http-urls'', ''listen-client-urls'', ''listen-metrics-urls'',
                    ''listen-peer-urls'', ''max-learners'', ''name'', ''peer-auto-tls'',
                    ''peer-cert-file'', ''peer-client-cert-auth'', ''peer-client-cert-file'',
                    ''peer-client-key-file'', ''peer-key-file'', ''peer-skip-client-san-verification'',
                    ''peer-trusted-ca-file'', ''strict-reconfig-check'', ''trusted-ca-file'',
                    ''unsafe-no-fsync'', ''version'', ''wal-dir''].filter(name, name
                    in self)[0] + '', as its guarantees rest on it'''
                  rule: '[''advertise-client-urls'', ''auto-tls'', ''cert-file'',
                    ''client-cert-allowed-hostname'', ''client-cert-auth'', ''client-cert-file'',
                    ''client-key-file'', ''config-file'', ''data-dir'', ''discovery'',
                    ''discovery-endpoints'', ''discovery-srv'', ''discovery-token'',
                    ''force-new-cluster'', ''help'', ''initial-advertise-peer-urls'',
                    ''initial-cluster'', ''initial-cluster-state'', ''initial-cluster-token'',
                    ''key-file'', ''listen-client-http-urls'', ''listen-client-urls'',
                    ''listen-metrics-urls'', ''listen-peer-urls'', ''max-learners'',
                    ''name'', ''peer-auto-tls'', ''peer-cert-file'', ''peer-client-cert-auth'',
                    ''peer-client-cert-file'', ''peer-client-key-file'', ''peer-key-file'',
                    ''peer-skip-client-san-verification'', ''peer-trusted-ca-file'',
                    ''strict-reconfig-check'', ''trusted-ca-file'', ''unsafe-no-fsync'',
                    ''version'', ''wal-dir''].all(name, !(name in self))'
                - message: the values may have 65536 characters in all
                  rule: self.map(name, size(self[name])).sum() <= 65536
              image:
                description: Image is status.defaultImage if absent. Nothing in it
                  is used but the server, which has to be on its PATH.
                maxLength: 512
                pattern: ^\S*$
                type: string
              imagePullSecrets:
                description: ImagePullSecrets serve for Stowage's image too, from
                  which each pod gets its agent.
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
              members:
                default: 3
                description: Members is how many servers vote.
                format: int32
                maximum: 7
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: must be 1, 3, 5 or 7, as an even number survives no more
                    failures than the odd one below it
                  rule: self % 2 == 1
              networkPolicy:
                description: |-
                  NetworkPolicy is Auto if absent: the internal ports are closed to other pods, and the rest stay as reachable as
                  they were. InternalOnly leaves it to your own policies to let clients in. None makes no NetworkPolicy.
                enum:
                - Auto
                - InternalOnly
                - None
                type: string
              podTemplate:
                description: PodTemplate is a strategic merge patch on the pod template,
                  applied last. The server's container is named server.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              resources:
                description: Resources are those of the server's container.
                properties:
                  claims:
                    description: |-
                      Claims lists the names of resources, defined in spec.resourceClaims,
                      that are used by this container.

                      This field depends on the
                      DynamicResourceAllocation feature gate.

                      This field is immutable. It can only be set for containers.
                    items:
                      description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                      properties:
                        name:
                          description: |-
                            Name must match the name of one entry in pod.spec.resourceClaims of
                            the Pod where this field is used. It makes that resource available
                            inside a container.
                          type: string
                        request:
                          description: |-
                            Request is the name chosen for a request in the referenced claim.
                            If empty, everything from the claim is made available, otherwise
                            only the result of this request.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  limits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]{1,30}(\.[0-9]{0,30})?)|(\.[0-9]{1,30}))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Limits describes the maximum amount of compute resources allowed.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]{1,30}(\.[0-9]{0,30})?)|(\.[0-9]{1,30}))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Requests describes the minimum amount of compute resources required.
                      If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                      otherwise to an implementation-defined value. Requests cannot exceed Limits.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                type: object
              restore:
                description: Restore starts the cluster from a snapshot. It is used
                  once, and only when no member has any data.
                properties:
                  claimName:
                    description: ClaimName names the PVC that has it, in the cluster's
                      namespace. It is only read.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  snapshot:
                    description: Snapshot is the name of a file at the top of that
                      PVC. If absent, it is the latest that backup has put there.
                    maxLength: 255
                    pattern: ^[A-Za-z0-9][-A-Za-z0-9_.:+]*$
                    type: string
                required:
                - claimName
                type: object
              securityContext:
                description: SecurityContext is laid over the pod's default, which
                  meets the restricted Pod Security Standard as user 1001.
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
                        description: Level is SELinux level label that applies to
                          the container.
                        type: string
                      role:
                        description: Role is a SELinux role label that applies to
                          the container.
                        type: string
                      type:
                        description: Type is a SELinux type label that applies to
                          the container.
                        type: string
                      user:
                        description: User is a SELinux user label that applies to
                          the container.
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
                        description: GMSACredentialSpecName is the name of the GMSA
                          credential spec to use.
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
                description: ServiceAccountName also mounts that account's token.
                  Without it, the pods have none.
                maxLength: 253
                type: string
              storage:
                default:
                  allow: Restart
                  enabled: true
                  size: 1Gi
                description: Storage keeps each member's data. It is a PVC of 1Gi
                  if absent.
                properties:
                  accessModes:
                    description: AccessModes is ReadWriteOnce if absent.
                    items:
                      enum:
                      - ReadWriteOnce
                      - ReadWriteOncePod
                      - ReadWriteMany
                      type: string
                    maxItems: 3
                    type: array
                    x-kubernetes-list-type: set
                  allow:
                    default: Restart
                    description: Allow is the most disruptive thing that Stowage may
                      do to change these volumes.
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
                        pattern: ^(\+|-)?(([0-9]{1,30}(\.[0-9]{0,30})?)|(\.[0-9]{1,30}))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                        x-kubernetes-int-or-string: true
                      lookAhead:
                        default: true
                        description: |-
                          LookAhead also grows a PVC that is below the threshold, if at its rate of filling it could be full before
                          the next statistics have been acted on.
                        type: boolean
                      step:
                        default: 25%
                        description: 'Step is the least that a PVC grows by, if its
                          quota has the room: a percentage of its size, or a quantity.'
                        maxLength: 32
                        x-kubernetes-int-or-string: true
                      threshold:
                        default: 80%
                        description: 'Threshold is how full a filesystem may get:
                          a percentage of its bytes and inodes, or the space to keep
                          free.'
                        maxLength: 32
                        x-kubernetes-int-or-string: true
                    required:
                    - limit
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .threshold
                      message: must be a percentage from 1% to 99%, such as 80%, or
                        the space to keep free, such as 5Gi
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
                        && !quantity(string(v)).isLessThan(quantity(''1Mi'')) && !quantity(string(v)).isGreaterThan(quantity(''1Ei'')))'
                  claimTemplate:
                    description: ClaimTemplate is the rest of a PVC, such as its labels
                      or a selector.
                    properties:
                      metadata:
                        description: ClaimMetadata is added to each PVC.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            maxProperties: 64
                            type: object
                          labels:
                            additionalProperties:
                              type: string
                            maxProperties: 64
                            type: object
                        type: object
                      spec:
                        description: |-
                          PersistentVolumeClaimSpec describes the common attributes of storage devices
                          and allows a Source for provider-specific attributes
                        properties:
                          accessModes:
                            description: |-
                              accessModes contains the desired access modes the volume should have.
                              More info: https://kubernetes.io/docs/concepts/storage/persistent-volumes#access-modes-1
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          dataSource:
                            description: |-
                              dataSource field can be used to specify either:
                              * An existing VolumeSnapshot object (snapshot.storage.k8s.io/VolumeSnapshot)
                              * An existing PVC (PersistentVolumeClaim)
                              If the provisioner or an external controller can support the specified data source,
                              it will create a new volume based on the contents of the specified data source.
                              dataSource contents will be copied to dataSourceRef, and dataSourceRef contents will be
                              copied to dataSource when dataSourceRef.namespace is not specified.
                              If the namespace is specified, then dataSourceRef will not be copied to dataSource.
                            properties:
                              apiGroup:
                                description: |-
                                  APIGroup is the group for the resource being referenced.
                                  If APIGroup is not specified, the specified Kind must be in the core API group.
                                  For any other third-party types, APIGroup is required.
                                type: string
                              kind:
                                description: Kind is the type of resource being referenced
                                type: string
                              name:
                                description: Name is the name of resource being referenced
                                type: string
                            required:
                            - kind
                            - name
                            type: object
                            x-kubernetes-map-type: atomic
                          dataSourceRef:
                            description: |-
                              dataSourceRef specifies the object from which to populate the volume with data, if a non-empty
                              volume is desired. This may be any object from a non-empty API group (non
                              core object) or a PersistentVolumeClaim object.
                              When this field is specified, volume binding will only succeed if the type of
                              the specified object matches some installed volume populator or dynamic
                              provisioner.
                              This field will replace the functionality of the dataSource field and as such
                              if both fields are non-empty, they must have the same value. For backwards
                              compatibility, when namespace isn't specified in dataSourceRef,
                              both fields (dataSource and dataSourceRef) will be set to the same
                              value automatically if one of them is empty and the other is non-empty.
                              When namespace is specified in dataSourceRef,
                              dataSource isn't set to the same value and must be empty.
                              There are three important differences between dataSource and dataSourceRef:
                              * While dataSource only allows two specific types of objects, dataSourceRef
                                allows any non-core object, as well as PersistentVolumeClaim objects.
                              * While dataSource ignores disallowed values (dropping them), dataSourceRef
                                preserves all values, and generates an error if a disallowed value is
                                specified.
                              * While dataSource only allows local objects, dataSourceRef allows objects
                                in any namespaces.
                              (Alpha) Using the namespace field of dataSourceRef requires the CrossNamespaceVolumeDataSource feature gate to be enabled.
                            properties:
                              apiGroup:
                                description: |-
                                  APIGroup is the group for the resource being referenced.
                                  If APIGroup is not specified, the specified Kind must be in the core API group.
                                  For any other third-party types, APIGroup is required.
                                type: string
                              kind:
                                description: Kind is the type of resource being referenced
                                type: string
                              name:
                                description: Name is the name of resource being referenced
                                type: string
                              namespace:
                                description: |-
                                  Namespace is the namespace of resource being referenced
                                  Note that when a namespace is specified, a gateway.networking.k8s.io/ReferenceGrant object is required in the referent namespace to allow that namespace's owner to accept the reference. See the ReferenceGrant documentation for details.
                                  (Alpha) This field requires the CrossNamespaceVolumeDataSource feature gate to be enabled.
                                type: string
                            required:
                            - kind
                            - name
                            type: object
                          resources:
                            description: |-
                              resources represents the minimum resources the volume should have.
                              Users are allowed to specify resource requirements
                              that are lower than previous value but must still be higher than capacity recorded in the
                              status field of the claim.
                              More info: https://kubernetes.io/docs/concepts/storage/persistent-volumes#resources
                            properties:
                              limits:
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^(\+|-)?(([0-9]{1,30}(\.[0-9]{0,30})?)|(\.[0-9]{1,30}))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                                  x-kubernetes-int-or-string: true
                                description: |-
                                  Limits describes the maximum amount of compute resources allowed.
                                  More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                                type: object
                              requests:
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^(\+|-)?(([0-9]{1,30}(\.[0-9]{0,30})?)|(\.[0-9]{1,30}))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                                  x-kubernetes-int-or-string: true
                                description: |-
                                  Requests describes the minimum amount of compute resources required.
                                  If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                                  otherwise to an implementation-defined value. Requests cannot exceed Limits.
                                  More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                                type: object
                            type: object
                          selector:
                            description: selector is a label query over volumes to
                              consider for binding.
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
                          storageClassName:
                            description: |-
                              storageClassName is the name of the StorageClass required by the claim.
                              More info: https://kubernetes.io/docs/concepts/storage/persistent-volumes#class-1
                            type: string
                          volumeAttributesClassName:
                            description: |-
                              volumeAttributesClassName may be used to set the VolumeAttributesClass used by this claim.
                              If specified, the CSI driver will create or update the volume with the attributes defined
                              in the corresponding VolumeAttributesClass. This has a different purpose than storageClassName,
                              it can be changed after the claim is created. An empty string or nil value indicates that no
                              VolumeAttributesClass will be applied to the claim. If the claim enters an Infeasible error state,
                              this field can be reset to its previous value (including nil) to cancel the modification.
                              If the resource referred to by volumeAttributesClass does not exist, this PersistentVolumeClaim will be
                              set to a Pending state, as reflected by the modifyVolumeStatus field, until such as a resource
                              exists.
                              More info: https://kubernetes.io/docs/concepts/storage/volume-attributes-classes/
                            type: string
                          volumeMode:
                            description: |-
                              volumeMode defines what type of volume is required by the claim.
                              Value of Filesystem is implied when not included in claim spec.
                            type: string
                          volumeName:
                            description: volumeName is the binding reference to the
                              PersistentVolume backing this claim.
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: resources overlaps with size; set that instead
                          rule: '!has(self.resources) || (!has(self.resources.requests)
                            && !has(self.resources.limits))'
                        - message: storageClassName overlaps with the field beside
                            claimTemplate; set that instead
                          rule: '!has(self.storageClassName)'
                        - message: accessModes overlaps with the field beside claimTemplate;
                            set that instead
                          rule: '!has(self.accessModes)'
                        - message: volumeName would give every pod the same volume;
                            use a selector
                          rule: '!has(self.volumeName)'
                        - message: volumeMode must be Filesystem
                          rule: '!has(self.volumeMode) || self.volumeMode == ''Filesystem'''
                    type: object
                  enabled:
                    default: true
                    description: Enabled set to false means an emptyDir and no PVC,
                      as a size of 0 does.
                    type: boolean
                  size:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1Gi
                    description: 'Size is a floor, but under allow: Shrink and without
                      autoGrow it is exact.'
                    maxLength: 32
                    pattern: ^(\+|-)?(([0-9]{1,30}(\.[0-9]{0,30})?)|(\.[0-9]{1,30}))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be 0 or a size from 1Mi to 1Ei, such as 10Gi
                      rule: string(self).matches('^[0-9]+([.][0-9]+)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$')
                        && (!quantity(string(self)).isGreaterThan(quantity('0')) ||
                        !quantity(string(self)).isLessThan(quantity('1Mi'))) && !quantity(string(self)).isGreaterThan(quantity('1Ei'))
                  storageClassName:
                    description: StorageClassName is the cluster's default class if
                      absent. Empty means no class, for volumes made by hand.
                    maxLength: 253
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                    type: string
                  whenDeleted:
                    default: Retain
                    description: WhenDeleted is what becomes of a PVC when the workload
                      is deleted, or no longer has a use for it.
                    enum:
                    - Retain
                    - Delete
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .size
                  message: 'a lower size copies the data to smaller volumes, which
                    needs allow: Shrink'
                  rule: self.allow == 'Shrink' || !self.enabled || !oldSelf.enabled
                    || !quantity(string(self.size)).isGreaterThan(quantity('0')) ||
                    !quantity(string(self.size)).isLessThan(quantity(string(oldSelf.size)))
                - fieldPath: .storageClassName
                  message: 'another StorageClass copies the data to other volumes,
                    which needs allow: Move or Shrink'
                  rule: 'self.allow in [''Move'', ''Shrink''] || !self.enabled ||
                    !oldSelf.enabled || !quantity(string(self.size)).isGreaterThan(quantity(''0''))
                    || !quantity(string(oldSelf.size)).isGreaterThan(quantity(''0''))
                    || (has(self.storageClassName) ? has(oldSelf.storageClassName)
                    && self.storageClassName == oldSelf.storageClassName : !has(oldSelf.storageClassName))'
                - message: autoGrow.limit may not be below size
                  rule: '!has(self.autoGrow) || !quantity(string(self.autoGrow.limit)).isLessThan(quantity(string(self.size)))'
              terminationGracePeriodSeconds:
                default: 30
                description: TerminationGracePeriodSeconds is how long a server has
                  to hand over and stop.
                format: int64
                maximum: 86400
                minimum: 0
                type: integer
              tls:
                default: {}
                description: TLS is mutual, for peers and clients. It is on, with
                  generated certificates, if absent.
                properties:
                  duration:
                    description: 'Duration is how long a generated certificate lasts:
                      a year if absent. It is renewed after two thirds of that.'
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1m to 26280h, such as 2160h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(h|m|s))+$') &&
                        duration(self) >= duration('1m') && duration(self) <= duration('26280h')
                  enabled:
                    default: true
                    description: Enabled set to false turns TLS off.
                    type: boolean
                  secretName:
                    description: SecretName names a Secret with tls.crt, tls.key and
                      ca.crt. If absent, certificates are generated and renewed.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: duration is that of a generated certificate, so it cannot
                    go with secretName
                  rule: '!has(self.secretName) || !has(self.duration)'
              topologySpreadConstraints:
                description: |-
                  TopologySpreadConstraints replace the default spread over nodes and zones. One with no labelSelector counts the
                  pods that hold the same data.
                items:
                  description: TopologySpreadConstraint specifies how to spread matching
                    pods among the given topology.
                  properties:
                    labelSelector:
                      description: |-
                        LabelSelector is used to find matching pods.
                        Pods that match this label selector are counted to determine the number of pods
                        in their corresponding topology domain.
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
                    matchLabelKeys:
                      description: |-
                        MatchLabelKeys is a set of pod label keys to select the pods over which
                        spreading will be calculated. The keys are used to lookup values from the
                        incoming pod labels, those key-value labels are ANDed with labelSelector
                        to select the group of existing pods over which spreading will be calculated
                        for the incoming pod. The same key is forbidden to exist in both MatchLabelKeys and LabelSelector.
                        MatchLabelKeys cannot be set when LabelSelector isn't set.
                        Keys that don't exist in the incoming pod labels will
                        be ignored. A null or empty list means only match against labelSelector.

                        This is a beta field and requires the MatchLabelKeysInPodTopologySpread feature gate to be enabled (enabled by default).
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    maxSkew:
                      description: |-
                        MaxSkew describes the degree to which pods may be unevenly distributed.
                        When `whenUnsatisfiable=DoNotSchedule`, it is the maximum permitted difference
                        between the number of matching pods in the target topology and the global minimum.
                        The global minimum is the minimum number of matching pods in an eligible domain
                        or zero if the number of eligible domains is less than MinDomains.
                        For example, in a 3-zone cluster, MaxSkew is set to 1, and pods with the same
                        labelSelector spread as 2/2/1:
                        In this case, the global minimum is 1.
                        | zone1 | zone2 | zone3 |
                        |  P P  |  P P  |   P   |
                        - if MaxSkew is 1, incoming pod can only be scheduled to zone3 to become 2/2/2;
                        scheduling it onto zone1(zone2) would make the ActualSkew(3-1) on zone1(zone2)
                        violate MaxSkew(1).
                        - if MaxSkew is 2, incoming pod can be scheduled onto any zone.
                        When `whenUnsatisfiable=ScheduleAnyway`, it is used to give higher precedence
                        to topologies that satisfy it.
                        It's a required field. Default value is 1 and 0 is not allowed.
                      format: int32
                      type: integer
                    minDomains:
                      description: |-
                        MinDomains indicates a minimum number of eligible domains.
                        When the number of eligible domains with matching topology keys is less than minDomains,
                        Pod Topology Spread treats "global minimum" as 0, and then the calculation of Skew is performed.
                        And when the number of eligible domains with matching topology keys equals or greater than minDomains,
                        this value has no effect on scheduling.
                        As a result, when the number of eligible domains is less than minDomains,
                        scheduler won't schedule more than maxSkew Pods to those domains.
                        If value is nil, the constraint behaves as if MinDomains is equal to 1.
                        Valid values are integers greater than 0.
                        When value is not nil, WhenUnsatisfiable must be DoNotSchedule.

                        For example, in a 3-zone cluster, MaxSkew is set to 2, MinDomains is set to 5 and pods with the same
                        labelSelector spread as 2/2/2:
                        | zone1 | zone2 | zone3 |
                        |  P P  |  P P  |  P P  |
                        The number of domains is less than 5(MinDomains), so "global minimum" is treated as 0.
                        In this situation, new pod with the same labelSelector cannot be scheduled,
                        because computed skew will be 3(3 - 0) if new Pod is scheduled to any of the three zones,
                        it will violate MaxSkew.
                      format: int32
                      type: integer
                    nodeAffinityPolicy:
                      description: |-
                        NodeAffinityPolicy indicates how we will treat Pod's nodeAffinity/nodeSelector
                        when calculating pod topology spread skew. Options are:
                        - Honor: only nodes matching nodeAffinity/nodeSelector are included in the calculations.
                        - Ignore: nodeAffinity/nodeSelector are ignored. All nodes are included in the calculations.

                        If this value is nil, the behavior is equivalent to the Honor policy.
                      type: string
                    nodeTaintsPolicy:
                      description: |-
                        NodeTaintsPolicy indicates how we will treat node taints when calculating
                        pod topology spread skew. Options are:
                        - Honor: nodes without taints, along with tainted nodes for which the incoming pod
                        has a toleration, are included.
                        - Ignore: node taints are ignored. All nodes are included.

                        If this value is nil, the behavior is equivalent to the Ignore policy.
                      type: string
                    topologyKey:
                      description: |-
                        TopologyKey is the key of node labels. Nodes that have a label with this key
                        and identical values are considered to be in the same topology.
                        We consider each <key, value> as a "bucket", and try to put balanced number
                        of pods into each bucket.
                        We define a domain as a particular instance of a topology.
                        Also, we define an eligible domain as a domain whose nodes meet the requirements of
                        nodeAffinityPolicy and nodeTaintsPolicy.
                        e.g. If TopologyKey is "kubernetes.io/hostname", each Node is a domain of that topology.
                        And, if TopologyKey is "topology.kubernetes.io/zone", each zone is a domain of that topology.
                        It's a required field.
                      type: string
                    whenUnsatisfiable:
                      description: |-
                        WhenUnsatisfiable indicates how to deal with a pod if it doesn't satisfy
                        the spread constraint.
                        - DoNotSchedule (default) tells the scheduler not to schedule it.
                        - ScheduleAnyway tells the scheduler to schedule the pod in any location,
                          but giving higher precedence to topologies that would help reduce the
                          skew.
                        A constraint is considered "Unsatisfiable" for an incoming pod
                        if and only if every possible node assignment for that pod would violate
                        "MaxSkew" on some topology.
                        For example, in a 3-zone cluster, MaxSkew is set to 1, and pods with the same
                        labelSelector spread as 3/1/1:
                        | zone1 | zone2 | zone3 |
                        | P P P |   P   |   P   |
                        If WhenUnsatisfiable is set to DoNotSchedule, incoming pod can only be scheduled
                        to zone2(zone3) to become 3/2/1(3/1/2) as ActualSkew(2-1) on zone2(zone3) satisfies
                        MaxSkew(1). In other words, the cluster can still be imbalanced, but scheduler
                        won't make it *more* imbalanced.
                        It's a required field.
                      type: string
                  required:
                  - maxSkew
                  - topologyKey
                  - whenUnsatisfiable
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: maxSkew and minDomains must be from 1 to 1000000
                  rule: self.all(c, c.maxSkew >= 1 && c.maxSkew <= 1000000 && c.?minDomains.orValue(1)
                    >= 1 && c.?minDomains.orValue(1) <= 1000000)
              volumePermissions:
                description: |-
                  VolumePermissions adds an init container that gives the volumes to the pod's user, for storage that ignores
                  fsGroup. It runs as root, so the namespace has to allow the baseline Pod Security level.
                type: boolean
            type: object
            x-kubernetes-validations:
            - fieldPath: .tls
              message: TLS cannot be turned on or off, as members with and without
                it cannot talk; restore a backup into a new cluster
              rule: '!has(self.tls) || self.tls.enabled == oldSelf.tls.enabled'
            - fieldPath: .storage
              message: storage cannot be turned on or off; restore a backup into a
                new cluster
              rule: '!has(self.storage) || (self.storage.enabled && quantity(string(self.storage.size)).isGreaterThan(quantity(''0'')))
                == (oldSelf.storage.enabled && quantity(string(oldSelf.storage.size)).isGreaterThan(quantity(''0'')))'
            - fieldPath: .storage.size
              message: must be at least 256Mi, as etcd's log alone takes 128Mi from
                the start
              rule: '!has(self.storage) || !self.storage.enabled || !quantity(string(self.storage.size)).isGreaterThan(quantity(''0''))
                || !quantity(string(self.storage.size)).isLessThan(quantity(''256Mi''))'
          status:
            default: {}
            description: EtcdClusterStatus is what Stowage last saw, and what it has
              to remember of the cluster's origin.
            properties:
              backup:
                description: Backup is the latest verified snapshot.
                properties:
                  bytes:
                    description: Bytes is its size.
                    format: int64
                    type: integer
                  revision:
                    description: Revision is the last that it has.
                    format: int64
                    type: integer
                  snapshot:
                    description: Snapshot is the file's name, as restore takes it.
                    type: string
                  time:
                    description: Time is when it had been verified.
                    format: date-time
                    pattern: (Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time as in RFC 3339
                      rule: self.getFullYear() > 0
                required:
                - bytes
                - revision
                - snapshot
                - time
                type: object
              clusterID:
                description: ClusterID is etcd's, in hexadecimal. Once there is one,
                  empty volumes never become a new cluster.
                type: string
              conditions:
                description: |-
                  Conditions are Ready, Reconciling, Stalled and, with a backup, BackedUp. Ready means that every member votes and
                  serves, every disk has its size, and no change is pending.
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
              defaultImage:
                description: DefaultImage runs while spec.image is absent. It is chosen
                  at creation, and no upgrade of Stowage changes it.
                type: string
              founders:
                description: Founders are the marks of the empty volumes that the
                  cluster is being started on, by ordinal.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              members:
                description: Members are those that etcd last listed.
                items:
                  description: EtcdMember is one server.
                  properties:
                    id:
                      description: ID is etcd's, in hexadecimal. A member that joins
                        again has a new one.
                      type: string
                    leaving:
                      description: Leaving means that it is to be removed, as there
                        are more members than declared.
                      type: boolean
                    name:
                      description: Name is that of its pod.
                      type: string
                    quotaBytes:
                      description: QuotaBytes is how large its database may grow.
                      format: int64
                      type: integer
                    role:
                      description: Role is Leader, Follower, Learner, or Down for
                        a voter that does not serve.
                      type: string
                    version:
                      description: Version is that of its server.
                      type: string
                  required:
                  - id
                  - name
                  - role
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                default: -1
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              restored:
                description: Restored is the spec.restore that has been used, and
                  is not used again.
                properties:
                  claimName:
                    description: ClaimName names the PVC that has it, in the cluster's
                      namespace. It is only read.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  snapshot:
                    description: Snapshot is the name of a file at the top of that
                      PVC. If absent, it is the latest that backup has put there.
                    maxLength: 255
                    pattern: ^[A-Za-z0-9][-A-Za-z0-9_.:+]*$
                    type: string
                required:
                - claimName
                type: object
              summary:
                description: Summary is what kubectl get shows.
                properties:
                  disks:
                    description: Disks counts the PVCs that have their size.
                    type: string
                  members:
                    description: Members counts the voters that serve.
                    type: string
                type: object
              version:
                description: Version is that of the data, such as 3.7. It rises once
                  every member runs a newer server.
                type: string
            type: object
        type: object
        x-kubernetes-validations:
        - message: the name must be up to 45 lower-case letters, digits and dashes,
            and start with a letter, as Services and pods are named after it
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,43}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
