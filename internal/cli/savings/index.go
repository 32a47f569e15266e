package savings

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/eviction"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// index finds what belongs to a PVC without a walk through the rest.
type index struct {
	*Facts
	claims map[client.ObjectKey]*corev1.PersistentVolumeClaim
	pods   map[client.ObjectKey]*corev1.Pod
	sets   map[client.ObjectKey]*appsv1.StatefulSet
	// users, rows and rollbacks are by PVC. busy is by pod.
	users     map[client.ObjectKey]*corev1.Pod
	rows      map[client.ObjectKey]row
	rollbacks map[client.ObjectKey]*v1alpha1.VolumePolicy
	busy      map[client.ObjectKey]*v1alpha1.VolumeChange
	// heirs are the volumes that some policy fills from a volume.
	heirs map[client.ObjectKey][]string
}

// row is a PVC in the status of its policy.
type row struct {
	policy *v1alpha1.VolumePolicy
	v1alpha1.ClaimStatus
}

func byKey[T any, P interface {
	*T
	client.Object
}](items []T) map[client.ObjectKey]P {
	found := make(map[client.ObjectKey]P, len(items))
	for i := range items {
		found[client.ObjectKeyFromObject(P(&items[i]))] = &items[i]
	}
	return found
}

func (f *Facts) index() index {
	x := index{
		Facts: f, claims: byKey(f.Claims.Items), pods: byKey(f.Pods.Items), sets: byKey(f.Sets.Items),
		users: map[client.ObjectKey]*corev1.Pod{}, rows: map[client.ObjectKey]row{}, heirs: map[client.ObjectKey][]string{},
		rollbacks: map[client.ObjectKey]*v1alpha1.VolumePolicy{}, busy: map[client.ObjectKey]*v1alpha1.VolumeChange{},
	}
	for i := range f.Pods.Items {
		// One that has ended and is being deleted may be held, or about to be replaced.
		if pod := &f.Pods.Items[i]; !model.Terminal(pod) || pod.DeletionTimestamp != nil {
			for _, claim := range append(eviction.ClaimNames(pod), ephemeralClaims(pod)...) {
				x.users[key(pod.Namespace, claim)] = pod
			}
		}
	}
	for i := range f.Policies.Items {
		policy := &f.Policies.Items[i]
		for _, claim := range policy.Status.Claims {
			x.rows[key(policy.Namespace, claim.Name)] = row{policy, claim}
		}
		for _, heir := range policy.Spec.Volumes {
			for _, source := range heir.From {
				at := key(policy.Namespace, source.Volume)
				x.heirs[at] = append(x.heirs[at], heir.Name)
			}
		}
		for _, entry := range policy.Spec.Rollback {
			x.rollbacks[key(policy.Namespace, entry.To)] = policy
		}
	}
	for i := range f.Changes.Items {
		if change := &f.Changes.Items[i]; model.Busy(change) {
			x.busy[key(change.Namespace, model.MemberIn(&change.Spec))] = change
		}
	}
	return x
}

// ephemeralClaims are named by Kubernetes, and not in the pod.
func ephemeralClaims(pod *corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil {
			names = append(names, pod.Name+"-"+volume.Name)
		}
	}
	return names
}

// member is a PVC as one of a StatefulSet's. The zero value is of none.
type member struct {
	set    *appsv1.StatefulSet
	volume string
	// wanted means that it is not scaled away.
	wanted bool
}

func (x index) memberOf(namespace, claim string) (found member) {
	_, ordinal, _ := model.SplitNumber(claim)
	for _, origin := range statefulset.Origins(claim) {
		set := statefulset.Set{StatefulSet: x.sets[key(namespace, origin.StatefulSet)]}
		if set.StatefulSet != nil && set.HasTemplate(origin.Volume) && !found.wanted {
			found = member{set.StatefulSet, origin.Volume, set.Wants(ordinal)}
		}
	}
	return found
}

func capacityOf(claim *corev1.PersistentVolumeClaim) int64 {
	return claim.Status.Capacity.Storage().Value()
}

func exists(claim *corev1.PersistentVolumeClaim) bool {
	return claim != nil && claim.Status.Phase == corev1.ClaimBound && claim.DeletionTimestamp == nil
}
