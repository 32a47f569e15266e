package drivers

const mountsPerPod = "It mounts the device for each pod, and Linux refuses a read-only mount beside a writable one."

// table is also in docs/reference/drivers.md and in the chart's onlineProvisioners. After an edit, run: go test ./internal/drivers -update
var table = []Driver{
	{
		Name: "Amazon EBS", Provisioners: []string{"ebs.csi.aws.com", "kubernetes.io/aws-ebs"},
		Growth: Online, WarmCopy: Yes, Statistics: Yes,
		Limits: "A volume may change four times in any 24 hours.",
		Source: "kubernetes-sigs/aws-ebs-csi-driver: `pkg/driver/node.go`, `examples/kubernetes/resizing`; EC2's ModifyVolume",
	},
	{
		Name: "Amazon EBS in EKS Auto Mode", Provisioners: []string{"ebs.csi.eks.amazonaws.com"},
		Growth: Online, WarmCopy: No, Statistics: Unknown,
		Limits: "A volume may change four times in any 24 hours. SELinux keeps a second pod from the files, unless both name the same level. If the workload names one, set mover.copy: Warm.",
		Source: `AWS's docs of Auto Mode, and "Sharing Volumes Across Pods"`,
	},
	{
		Name: "Amazon EFS", Provisioners: []string{"efs.csi.aws.com"},
		Growth: Never, WarmCopy: Unknown, Statistics: Unknown,
		Limits: "It has statistics only if the driver's volMetricsOptIn is on.",
		Source: "kubernetes-sigs/aws-efs-csi-driver: `pkg/driver/driver.go`, `controller.go`",
	},
	{
		Name: "Google Persistent Disk", Provisioners: []string{"pd.csi.storage.gke.io", "kubernetes.io/gce-pd"},
		Growth: Online, WarmCopy: Yes, Statistics: Yes,
		Source: "kubernetes-sigs/gcp-compute-persistent-disk-csi-driver: `identity.go`, `gce-pd-driver.go`",
	},
	{
		Name: "Google Filestore", Provisioners: []string{"filestore.csi.storage.gke.io"},
		Growth: Online, WarmCopy: Yes, Statistics: Yes,
		Source: "kubernetes-sigs/gcp-filestore-csi-driver: `identity.go`, `gcfs_driver.go`",
	},
	{
		Name: "Azure Disk", Provisioners: []string{"disk.csi.azure.com", "kubernetes.io/azure-disk"},
		Growth: Online, WarmCopy: Yes, Statistics: Yes,
		Limits: "A shared disk grows only while detached. So does a Standard or Premium disk to pass 4 TiB, but for Premium SSD v2.",
		Source: "kubernetes-sigs/azuredisk-csi-driver: `azuredisk.go`, the flag `enable-disk-online-resize`; Azure's docs on expanding without downtime",
	},
	{
		Name: "Azure Files", Provisioners: []string{"file.csi.azure.com", "kubernetes.io/azure-file"},
		Growth: Online, WarmCopy: Yes, Statistics: Yes,
		Source: "kubernetes-sigs/azurefile-csi-driver: `deploy/example/resize`, `azurefile.go`",
	},
	{
		Name: "Alibaba Cloud Disk", Provisioners: []string{"diskplugin.csi.alibabacloud.com"},
		Growth: Online, WarmCopy: Yes, Statistics: Yes,
		Limits: "Older drivers grow only SSD, ESSD and ultra disks online.",
		Source: "kubernetes-sigs/alibaba-cloud-csi-driver: `ControllerExpandVolume`, `pkg/disk/nodeserver.go`",
	},
	{
		Name: "DigitalOcean", Provisioners: []string{"dobs.csi.digitalocean.com"},
		Growth: Online, WarmCopy: Yes, Statistics: Yes,
		Source: "digitalocean/csi-digitalocean: `README.md`, `driver/identity.go`, `driver/node.go`",
	},
	{
		Name: "Hetzner", Provisioners: []string{"csi.hetzner.cloud"},
		Growth: Online, WarmCopy: No, Statistics: Yes,
		Limits: mountsPerPod,
		Source: "hetznercloud/csi-driver: `internal/driver/identity.go`, `node.go`",
	},
	{
		Name: "IBM Cloud Block Storage for VPC", Provisioners: []string{"vpc.block.csi.ibm.io"},
		Growth: Online, WarmCopy: Yes, Statistics: Yes,
		Limits: "A PVC grows only while a pod uses it.",
		Source: "kubernetes-sigs/ibm-vpc-block-csi-driver: `ibm_csi_driver.go`; IBM's docs on setting up volume expansion",
	},
	{
		Name: "Linode", Provisioners: []string{"linodebs.csi.linode.com"},
		Growth: Offline, WarmCopy: Yes, Statistics: Yes,
		Source: "linode/linode-blockstorage-csi-driver: `internal/driver/identityserver.go`, `capabilities.go`",
	},
	{
		Name: "Oracle Cloud Block Volume", Provisioners: []string{"blockvolume.csi.oraclecloud.com"},
		Growth: Online, WarmCopy: Yes, Statistics: Yes,
		Source: "oracle/oci-cloud-controller-manager: `docs/expand-block-volume-using-csi.md`, `NodeGetCapabilities`",
	},
	{
		Name: "Scaleway", Provisioners: []string{"csi.scaleway.com"},
		Growth: Online, WarmCopy: Yes, Statistics: Yes,
		Limits: "An encrypted volume needs its passphrase in the StorageClass's node-expand secret.",
		Source: "scaleway/scaleway-csi: `README.md`, `pkg/driver/node.go`",
	},
	{
		Name: "OpenStack Cinder", Provisioners: []string{"cinder.csi.openstack.org", "kubernetes.io/cinder"},
		Growth: Online, WarmCopy: Yes, Statistics: Yes,
		Limits: "Online growth needs Cinder's microversion 3.42 and a cloud that supports it. Some hypervisors also need the driver's rescan-on-resize.",
		Source: "kubernetes/cloud-provider-openstack: `docs/cinder-csi-plugin/features.md`, `pkg/csi/cinder/driver.go`",
	},
	{
		Name: "vSphere", Provisioners: []string{"csi.vsphere.vmware.com", "kubernetes.io/vsphere-volume"},
		Growth: Online, WarmCopy: Unknown, Statistics: Yes,
		Limits: "Online growth needs vSphere 7.0 U2 and driver 2.2. File volumes do not grow. VMware does not support two pods on a ReadWriteOnce PVC.",
		Source: "kubernetes-sigs/vsphere-csi-driver: `docs/book/features/volume_expansion.md`, `NodeGetCapabilities`; VMware's docs on block volumes",
	},
	{
		Name: "Ceph RBD", Provisioners: []string{"rbd.csi.ceph.com", "*.rbd.csi.ceph.com"},
		Growth: Online, WarmCopy: Yes, Statistics: Yes,
		Source: "ceph/ceph-csi: `internal/rbd/identityserver.go`, `nodeserver.go`",
	},
	{
		Name: "CephFS", Provisioners: []string{"cephfs.csi.ceph.com", "*.cephfs.csi.ceph.com"},
		Growth: Online, WarmCopy: Yes, Statistics: Yes,
		Source: "ceph/ceph-csi: `internal/cephfs/identityserver.go`, `nodeserver.go`",
	},
	{
		Name: "LINSTOR", Provisioners: []string{"linstor.csi.linbit.com"},
		Growth: Online, WarmCopy: No, SecondMountHarms: true, Statistics: Yes,
		Limits: "It mounts the device for each pod. For a read-only mount, at least some releases set the device itself read-only, under the pod that writes to it.",
		Source: "piraeusdatastore/linstor-csi: `pkg/driver/driver.go`, `Mount`",
	},
	{
		Name: "Longhorn", Provisioners: []string{"driver.longhorn.io"},
		Growth: Online, WarmCopy: Yes, Statistics: Yes,
		Limits: "Online growth needs Longhorn 1.4.",
		Source: "longhorn/longhorn-manager: `csi/node_server.go`; Longhorn's docs on volume expansion",
	},
	{
		Name: "NetApp Trident", Provisioners: []string{"csi.trident.netapp.io"},
		Growth: Online, WarmCopy: Unknown, Statistics: Yes,
		Limits: "Only some backends grow volumes, among them ontap-san, ontap-nas, solidfire-san and azure-netapp-files.",
		Source: "NetApp's \"Expand volumes\"; NetApp/trident: `NodeGetVolumeStats`",
	},
	{
		Name: "OpenEBS LVM", Provisioners: []string{"local.csi.openebs.io"},
		Growth: Online, WarmCopy: No, Statistics: Yes, sharedBy: "shared",
		Limits: `A volume with a snapshot does not grow. It refuses a second mount unless the StorageClass has shared: "yes", with which a warm copy is unknown.`,
		Source: "openebs/lvm-localpv: `design/lvm/resize_workflow.md`, `verifyMountRequest`, `NodeGetCapabilities`",
	},
	{
		Name: "OpenEBS ZFS", Provisioners: []string{"zfs.csi.openebs.io"},
		Growth: Online, WarmCopy: No, Statistics: Yes, sharedBy: "shared",
		Limits: `A btrfs volume does not grow. It refuses a second mount unless the StorageClass has shared: "yes", with which a warm copy is unknown.`,
		Source: "openebs/zfs-localpv: `docs/resize.md`, `verifyMountRequest`, `NodeGetCapabilities`",
	},
	{
		Name: "OpenEBS Mayastor", Provisioners: []string{"io.openebs.csi-mayastor"},
		Growth: Online, WarmCopy: Yes, Statistics: Yes,
		Limits: "All replicas of the volume must be online.",
		Source: "OpenEBS's \"Volume Resize\"; the driver's `node_get_capabilities`",
	},
	{
		Name: "Portworx", Provisioners: []string{"pxd.portworx.com", "kubernetes.io/portworx-volume"},
		Growth: Online, WarmCopy: Unknown, Statistics: Yes,
		Limits: "A PVC grows only while a pod uses it.",
		Source: "Portworx's \"Resize a Portworx PVC\"; libopenstorage/openstorage: `NodeGetVolumeStats`",
	},
	{
		Name: "TopoLVM", Provisioners: []string{"topolvm.io"},
		Growth: Online, WarmCopy: No, Statistics: Yes,
		Limits: mountsPerPod,
		Source: "topolvm/topolvm: `README.md`, the driver's `identity.go` and `node.go`",
	},
	{
		Name: "NFS CSI", Provisioners: []string{"nfs.csi.k8s.io"},
		Growth: UnknownGrowth, WarmCopy: Unknown, Statistics: Yes,
		Limits: "A volume is a directory of a share. Newer drivers accept a larger size, and older ones do not.",
		Source: "kubernetes-csi/csi-driver-nfs: `pkg/nfs/nfs.go`",
	},
	{
		Name: "NFS subdir", Provisioners: []string{"k8s-sigs.io/nfs-subdir-external-provisioner", "cluster.local/nfs-subdir-external-provisioner"},
		Growth: Never, WarmCopy: Unknown, Statistics: Unknown,
		Limits: "A volume is a directory of a share, and its size is not enforced.",
		Source: "kubernetes-sigs/nfs-subdir-external-provisioner: `README.md`",
	},
	{
		Name: "Local Path, as in kind and k3s", Provisioners: []string{"rancher.io/local-path"},
		Growth: Never, WarmCopy: Yes, Statistics: Unknown,
		Limits: "A volume is a directory of the node, and its size is not enforced. One of the default type, hostPath, has no statistics.",
		Source: "rancher/local-path-provisioner: `README.md`; the kubelet's hostPath plugin",
	},
}
