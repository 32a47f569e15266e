package cluster

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/test/must"
)

// DeploymentLike has the pods of a set, which all share one claim for each template, named after it.
func DeploymentLike(set *appsv1.StatefulSet) *appsv1.Deployment {
	d := &appsv1.Deployment{ObjectMeta: set.ObjectMeta, Spec: appsv1.DeploymentSpec{Replicas: set.Spec.Replicas, Selector: set.Spec.Selector, Template: set.Spec.Template}}
	for _, claim := range set.Spec.VolumeClaimTemplates {
		d.Spec.Template.Spec.Volumes = append(d.Spec.Template.Spec.Volumes, corev1.Volume{
			Name: claim.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}},
		})
	}
	return d
}

// PodsOfDeployment waits until it has just its replicas, all Ready.
func (n *Namespace) PodsOfDeployment(name string) (names []string) {
	n.T.Helper()
	Eventually(n.T, func() error {
		d := Get[appsv1.Deployment](n, name)
		var pods corev1.PodList
		must.Succeed(n.T, n.List(n.T.Context(), &pods, client.MatchingLabels(d.Spec.Selector.MatchLabels)))
		names = nil
		for _, pod := range pods.Items {
			if !isMover(&pod) {
				names = append(names, pod.Name)
			}
		}
		if len(names) != int(*d.Spec.Replicas) {
			return fmt.Errorf("the Deployment has the pods %v", names)
		}
		return n.CheckReady(names...)
	})
	slices.Sort(names)
	return names
}

// lastingName is one that a pod shares with its replacement.
func lastingName(pod *corev1.Pod) string {
	if app := pod.Labels["app"]; app != "" && pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != "" {
		return app
	}
	return pod.Name
}
