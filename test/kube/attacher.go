package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Attach keeps a VolumeAttachment for each volume that a living pod on the node has or needs, if the driver attaches it.
func (c *Cluster) Attach() {
	var wanted []string
	for _, pod := range c.pods() {
		if pod.Spec.NodeName == "" || Ended(pod) {
			continue
		}
		for _, name := range ClaimNames(pod) {
			if claim := c.claim(name); claim != nil {
				wanted = append(wanted, claim.Spec.VolumeName)
			}
		}
	}
	for _, attachment := range All[*storagev1.VolumeAttachment](c) {
		if !slices.Contains(wanted, attachment.Name) {
			c.delete(attachment)
		}
	}
	for _, name := range wanted {
		if volume := c.volume(name); volume != nil && c.attaches(volume) && !c.Attached(name) {
			c.create(&storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.VolumeAttachmentSpec{
				Attacher: DriverName, NodeName: Node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new(name)},
			}})
		}
	}
}

// Attached reports whether a volume is attached to the node.
func (c *Cluster) Attached(volume string) bool {
	return Get[*storagev1.VolumeAttachment](c, volume) != nil
}

func (c *Cluster) attaches(volume *corev1.PersistentVolume) bool {
	return c.Driver.Attaches != nil && c.Driver.Attaches(volume)
}
