package savings

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
)

// KeptVolume is the PVC of a volume that a move has replaced.
type KeptVolume struct {
	Claim *corev1.PersistentVolumeClaim
	// Stays says why it must not be deleted now, with the remedy. It is empty if it may.
	Stays string
}

// Answers reports whether a name is that of this PVC, of the one that replaced it, or of that one's pod.
func (k KeptVolume) Answers(name string) bool {
	return slices.Contains([]string{k.Claim.Name, k.Claim.Annotations[v1alpha1.ReplacedAnnotation], model.KeptFor(k.Claim)}, name)
}

// Kept lists all of them.
func (f *Facts) Kept() []KeptVolume { return f.index().keptVolumes() }

func (x index) keptVolumes() (all []KeptVolume) {
	for i := range x.Claims.Items {
		if claim := &x.Claims.Items[i]; exists(claim) && model.KeptIn(claim) != "" {
			all = append(all, KeptVolume{claim, x.whyStays(claim)})
		}
	}
	return all
}

func (x index) whyStays(kept *corev1.PersistentVolumeClaim) string {
	at, successor, pod := client.ObjectKeyFromObject(kept), kept.Annotations[v1alpha1.ReplacedAnnotation], key(kept.Namespace, model.KeptFor(kept))
	busy := x.busy[pod]
	if member := model.KeptIn(kept); model.IsDeploymentMember(member) {
		busy = x.busy[key(kept.Namespace, member)]
		if user := x.users[key(kept.Namespace, successor)]; user != nil {
			pod = client.ObjectKeyFromObject(user)
		}
	}
	byHand := fmt.Sprintf("If its data is not needed, run `kubectl delete pvc %s -n %s`.", kept.Name, kept.Namespace)
	switch audit := model.AuditOf(kept); {
	case x.rollbacks[at] != nil:
		return fmt.Sprintf("VolumePolicy %s asks for a rollback to it. Let that finish, or remove the entry in spec.rollback.", x.rollbacks[at].Name)
	case busy != nil:
		return fmt.Sprintf("VolumeChange %s is working on its pod. Let that finish.", busy.Name)
	case !exists(x.claims[key(kept.Namespace, successor)]):
		return fmt.Sprintf("PVC %s, which replaced it, is gone, so it may be the only copy. %s", successor, byHand)
	case audit == v1alpha1.AuditPending:
		return "Its audit has yet to show that the copy is whole. Let that finish."
	case audit == v1alpha1.AuditFailed || audit == v1alpha1.AuditDiffers:
		return fmt.Sprintf("Its audit has ended as %s, so the copy may lack data. %s", audit, byHand)
	case x.users[at] != nil:
		return fmt.Sprintf("Pod %s mounts it. Delete that pod first.", x.users[at].Name)
	case !model.IsReady(x.pods[pod]):
		return fmt.Sprintf("Pod %s is not Ready, so nothing shows that it works on its new volume. %s", pod.Name, byHand)
	}
	return ""
}

func (x index) kept() (lines []Line) {
	for _, k := range x.keptVolumes() {
		line := lineOf(Kept, k.Claim)
		if line.Note = k.Stays; k.Stays == "" {
			of := "sts/" + model.KeptIn(k.Claim)
			if name, is := model.DeploymentOfMember(model.KeptIn(k.Claim)); is {
				of = "deploy/" + name
			}
			line.Command = fmt.Sprintf("kubectl stowage prune %s %s -n %s", of, line.Name, line.Namespace)
		}
		lines = append(lines, line)
	}
	return lines
}
