package savings

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
)

// sizedAlike names the PVCs that one size is declared for: those of a volume in all of a policy's StatefulSets, or in one that has no policy.
// Any other PVC stands alone, and has no volume.
type sizedAlike struct {
	policy                  *v1alpha1.VolumePolicy
	namespace, name, volume string
}

// oversized also counts the PVCs that it could not judge.
func (x index) oversized(o Options) (lines []Line, unmeasured int) {
	groups := map[sizedAlike][]*corev1.PersistentVolumeClaim{}
	for at, claim := range x.claims {
		m, row := x.memberOf(at.Namespace, at.Name), x.rows[at]
		if !exists(claim) || claim.Labels[v1alpha1.RoleLabel] != "" || (x.users[at] == nil && !m.wanted) {
			continue
		}
		group := sizedAlike{namespace: at.Namespace, name: at.Name}
		if m.set != nil && row.policy != nil && row.policy.Spec.Target.ClaimSelector == nil {
			group.policy, group.name, group.volume = row.policy, row.policy.Name, m.volume
		} else if m.set != nil {
			group.name, group.volume = m.set.Name, m.volume
		}
		groups[group] = append(groups[group], claim)
	}
	for group, claims := range groups {
		line, needed, unknown := Line{Kind: Oversized, Namespace: group.namespace, Name: group.name, Count: len(claims)}, int64(0), 0
		for _, claim := range claims {
			use := x.Usage[client.ObjectKeyFromObject(claim)]
			bytes, known := model.Needed(claim, use)
			if !known {
				unknown++
			}
			needed = max(needed, bytes)
			line.Bytes, line.UsedBytes, line.SavedBytes = max(line.Bytes, capacityOf(claim)), max(line.UsedBytes, use.UsedBytes), line.SavedBytes+capacityOf(claim)
			line.StorageClass = max(line.StorageClass, model.ClassName(claim)) // They differ only during a move.
		}
		line.SuggestedBytes = model.SizeAt(needed, o.To)
		line.SavedBytes -= int64(len(claims)) * line.SuggestedBytes
		if unmeasured += unknown; unknown == 0 && float64(needed) < o.Below*float64(line.Bytes) && line.SavedBytes > 0 {
			lines = append(lines, x.withShrink(line, group))
		}
	}
	return lines, unmeasured
}

func (x index) withShrink(line Line, group sizedAlike) Line {
	if group.volume == "" {
		line.Note = "If it is a Deployment's, give that the annotation " + v1alpha1.AllowAnnotation + ": Shrink, and then lower the size in the PVC's manifest."
		return line
	}
	line.Name += "/" + group.volume
	size, target := fmt.Sprint(line.SuggestedBytes/gibibyte, "Gi"), "sts/"+group.name
	if policy := group.policy; policy != nil {
		target = "vpol/" + policy.Name
		switch workload, owner := x.Declarers[client.ObjectKeyFromObject(policy)], metav1.GetControllerOf(policy); {
		case workload != nil:
			line.Command = fmt.Sprintf("kubectl edit %s -n %s", workload.Resource(), line.Namespace)
			line.Note = fmt.Sprintf("In %s, set size to %s and allow to Shrink, with no autoGrow.", workload.Field(group.volume, ""), size)
			return line
		case owner != nil:
			line.Note = fmt.Sprintf("Its VolumePolicy belongs to %s %s. Change the size there.", owner.Kind, owner.Name)
			return line
		case model.Override(policy, group.volume).AutoShrink != nil || model.Override(policy, group.volume).AutoGrow != nil:
			line.Command = fmt.Sprintf("kubectl edit vpol %s -n %s", policy.Name, line.Namespace)
			line.Note = "It is sized by its use, and shrinks only with autoShrink, allow: Shrink, and no size above " + size + "."
			return line
		}
	}
	line.Command = fmt.Sprintf("kubectl stowage resize %s %s %s --allow Shrink -n %s", target, group.volume, size, line.Namespace)
	return line
}
