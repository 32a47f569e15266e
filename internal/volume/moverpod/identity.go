package moverpod

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/mover"
)

// Only the files tell who wrote them: an image may name its own user, or start as root and become another.

// Root is the identity that copies anyone's files.
func Root() v1alpha1.MoverIdentity { return v1alpha1.MoverIdentity{User: new(int64(0))} }

// RunsAsRoot reports whether an order's mover is root.
func RunsAsRoot(order Order) bool { return isRoot(podSecurity(order)) }

// KnowsUser reports whether the pod or the policy names the workload's user. The first owner that a mover met may be a sidecar.
func KnowsUser(order Order) bool {
	order.RunAs.User = nil
	return podSecurity(order).RunAsUser != nil
}

// MayBecomeRoot is false if the mover is root, or the policy has had its say.
func MayBecomeRoot(order Order) bool {
	set := ptr.Deref(order.Settings.SecurityContext, corev1.PodSecurityContext{})
	return set.RunAsUser == nil && !ptr.Deref(set.RunAsNonRoot, false) && !RunsAsRoot(order)
}

// NeedsRoot reports whether an inspection has shown that nobody else could write to a new volume.
func NeedsRoot(order Order, inspection mover.Result) bool {
	return inspection.RootOnly && podSecurity(order).FSGroup == nil && MayBecomeRoot(order)
}

// Unprivileged returns who might succeed without being root, where an order's mover lacked a permission.
func Unprivileged(order Order, failed mover.Result) (v1alpha1.MoverIdentity, bool) {
	was, next := podSecurity(order), *order.RunAs.DeepCopy()
	if len(failed.Owners) == 0 || failed.TopNeedsRoot {
		return next, false
	}
	user := int64(failed.Owners[0].UID)
	if was.RunAsUser == nil || (isRoot(was) && ptr.Deref(order.Settings.SecurityContext, corev1.PodSecurityContext{}).RunAsUser == nil) {
		next.User = &user
	} else {
		user = *was.RunAsUser
	}
	ofOthers := pick.Where(failed.Owners, func(owner mover.Owner) bool { return int64(owner.UID) != user })
	if user == 0 || (len(ofOthers) > 0 && !adopts(order)) {
		return next, false
	}
	var highest int64
	for _, owner := range failed.Owners {
		group := int64(owner.GID)
		if highest = max(highest, group); !inGroup(was, group) && !slices.Contains(next.Groups, group) {
			next.Groups = append(next.Groups, group)
		}
	}
	if failed.RootOnly && was.FSGroup == nil {
		next.FSGroup = &highest // A directory that root has made for the workload keeps group 0.
	}
	return next, !equality.Semantic.DeepEqual(next, order.RunAs) && len(next.Groups) <= maxGroups
}

// maxGroups is the most that a change's status holds.
const maxGroups = 64

func inGroup(context *corev1.PodSecurityContext, group int64) bool {
	return ptr.Equal(context.RunAsGroup, &group) || ptr.Equal(context.FSGroup, &group) || slices.Contains(context.SupplementalGroups, group)
}

// adopts waits until the workload's user is known, or that user's own files would be taken over too.
func adopts(order Order) bool {
	return order.Settings.Ownership == v1alpha1.OwnershipGroup && KnowsUser(order)
}

// reportedUser is the user that a container's image names, where the runtime tells. One that starts as root may not stay so.
func reportedUser(order Order, container string) *int64 {
	for _, status := range order.Containers {
		if status.Name == container && status.User != nil && status.User.Linux != nil && status.User.Linux.UID != 0 {
			return new(status.User.Linux.UID)
		}
	}
	return nil
}

// Relabels reports whether a cold mover can have its sources writable, though not in its container. SELinux relabels no
// other volume for it, and after a read-only mount some drivers give the next pod one too. But the kubelet then applies
// the mover's fsGroup, so that has to be no more than a restart of their own pod would do.
func Relabels(order Order) bool {
	own := podSecurity(order)
	return own.FSGroup == nil || (ptr.Equal(own.FSGroup, order.SourceFSGroup) && *own.FSGroupChangePolicy == corev1.FSGroupChangeOnRootMismatch)
}

// MountsReadOnly reports whether a mover has a volume that is read-only on its node too.
func MountsReadOnly(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ReadOnly })
}
