image:
  repository: stowage
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Every replica answers the webhooks, and one of them runs the controllers. A held pod stays down while none does.
replicas: 2

# Puts the pods on their nodes' network, for a control plane that has no route to pods, as on EKS with an overlay.
# Each replica then needs a node of its own, and the namespace the Pod Security level privileged.
hostNetwork: false

# The pods' ports. 0 is the usual one.
webhook:
  # 10250, which a private GKE cluster's firewall lets through. With hostNetwork that is the kubelet's, and this is 10270.
  port: 0
metrics:
  # 8080, or 10271 with hostNetwork. The Service's port is always 8080.
  port: 0
probes:
  # 8081, or 10272 with hostNetwork.
  port: 0

# The workloads' controllers. One that is off has no rights. Vault needs etcd.
controllers:
  valkey: true
  etcd: true
  vault: true

# The namespaces to serve, which must exist, or all if there is none. Stowage then has no rights in any other.
watchNamespaces: []

# Creates the ClusterVolumePolicy default, which lets every workload's volumes grow online. It stops no pod.
defaultPolicy: false

# Whether the roles stowage-view and stowage-edit become part of Kubernetes' view and edit.
aggregateRoles: true

crds:
  # Installs and upgrades them. They are never removed.
  install: true

# Provisioners that grow a volume while it is attached. Any other is taken to need a restart, unless its
# StorageClass has the annotation stowage.dev/expansion: Online. "*." stands for any prefix.
onlineProvisioners:
  - "ebs.csi.aws.com"
  - "kubernetes.io/aws-ebs"
  - "ebs.csi.eks.amazonaws.com"
  - "pd.csi.storage.gke.io"
  - "kubernetes.io/gce-pd"
  - "filestore.csi.storage.gke.io"
  - "disk.csi.azure.com"
  - "kubernetes.io/azure-disk"
  - "file.csi.azure.com"
  - "kubernetes.io/azure-file"
  - "diskplugin.csi.alibabacloud.com"
  - "dobs.csi.digitalocean.com"
  - "csi.hetzner.cloud"
  - "vpc.block.csi.ibm.io"
  - "blockvolume.csi.oraclecloud.com"
  - "csi.scaleway.com"
  - "cinder.csi.openstack.org"
  - "kubernetes.io/cinder"
  - "csi.vsphere.vmware.com"
  - "kubernetes.io/vsphere-volume"
  - "rbd.csi.ceph.com"
  - "*.rbd.csi.ceph.com"
  - "cephfs.csi.ceph.com"
  - "*.cephfs.csi.ceph.com"
  - "linstor.csi.linbit.com"
  - "driver.longhorn.io"
  - "csi.trident.netapp.io"
  - "local.csi.openebs.io"
  - "zfs.csi.openebs.io"
  - "io.openebs.csi-mayastor"
  - "pxd.portworx.com"
  - "kubernetes.io/portworx-volume"
  - "topolvm.io"

# The least time from one change of a volume to its next automatic growth, by provisioner. A policy may name its own.
cooldowns: {}

# How often a provisioner lets a volume be changed in any 24 hours. Automatic growth stays within that. 0 is no limit.
changesPerDay:
  ebs.csi.aws.com: 4
  ebs.csi.eks.amazonaws.com: 4
  kubernetes.io/aws-ebs: 4

# Where the use of disks comes from: the kubelets, unless prometheus.url is set.
usage:
  interval: 10s
  kubelet:
    port: 10250
    # For kubelets that sign their own certificates, as with kubeadm and kind. Those are then not checked, and
    # kubelets get a 10-minute token that can only read statistics, in place of Stowage's own.
    selfSigned: false
  prometheus:
    url: ""
    # Pick this cluster's series in a store that several clusters share, such as {cluster: east}.
    labels: {}
  # How the source's certificate is checked. A kubelet's must otherwise come from the cluster's authority. Set at most one.
  tls:
    # Certificates in PEM.
    ca: ""
    # A ConfigMap in Stowage's namespace that has them.
    caConfigMap: {name: "", key: ca.crt}
    insecureSkipVerify: false

# The first two need the Prometheus Operator's CRDs. The labels are for whatever selects each object.
monitoring:
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {}
    nearlyFullPercent: 90
    heldSeconds: 600
  # A ConfigMap, as Grafana's sidecar loads them.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# A pod on each node that tells a move which blocks have been written, so that its downtime does not depend on the size of
# its files. It needs Linux 6.1, the capabilities BPF and PERFMON, and the Pod Security level privileged for the namespace.
writeTracker:
  enabled: false
  # The kubelet's --root-dir.
  kubeletDirectory: /var/lib/kubelet
  nodeSelector: {}
  resources:
    requests: {cpu: 10m, memory: 48Mi}

# How long a StatefulSet must have been left alone before it is replaced to store its new claim templates.
recreateQuietPeriod: 1m

# The users that the controller manager acts as. Most clusters use the first of each pair.
controllerUsers:
  statefulSet:
    - system:serviceaccount:kube-system:statefulset-controller
    - system:kube-controller-manager
  garbageCollector:
    - system:serviceaccount:kube-system:generic-garbage-collector
    - system:kube-controller-manager

resources:
  requests: {cpu: 50m, memory: 64Mi}
nodeSelector: {}
tolerations: []
# If empty, the chart makes the PriorityClass stowage.
priorityClassName: ""
