package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const selectedNode = "volume.kubernetes.io/selected-node"

// Schedule gives the node to each pod whose claims are bound. Claims that wait for a consumer get the node first.
func (c *Cluster) Schedule() {
	for _, pod := range c.pods() {
		if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil || (c.Fits != nil && !c.Fits(pod)) {
			continue
		}
		waiting, fits := c.waitingClaims(pod)
		for _, claim := range waiting {
			if claim.Annotations[selectedNode] == "" {
				Edit(c, claim, func(claim *corev1.PersistentVolumeClaim) {
					metav1.SetMetaDataAnnotation(&claim.ObjectMeta, selectedNode, Node)
				})
			}
		}
		if fits && len(waiting) == 0 {
			c.store.Bind(pod, Node)
		}
	}
}

// waitingClaims returns those that wait for a consumer, unless another claim keeps the pod from every node.
func (c *Cluster) waitingClaims(pod *corev1.Pod) (waiting []*corev1.PersistentVolumeClaim, fits bool) {
	for _, name := range ClaimNames(pod) {
		switch claim := c.claim(name); {
		case claim != nil && claim.DeletionTimestamp == nil && claim.Spec.VolumeName == "" && c.delays(claim):
			waiting = append(waiting, claim)
		case !Usable(claim):
			return nil, false
		case slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) && slices.ContainsFunc(c.ScheduledOn(name), isAlive):
			return nil, false
		}
	}
	return waiting, true
}

func isAlive(pod *corev1.Pod) bool { return !Ended(pod) }

// ScheduledOn returns the pods that have a node and name a claim, dead or alive.
func (c *Cluster) ScheduledOn(claim string) []*corev1.Pod {
	return slices.DeleteFunc(c.pods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" || !slices.Contains(ClaimNames(pod), claim) })
}
