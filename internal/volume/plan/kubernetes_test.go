package plan_test

import (
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/test/kube"
)

// This file gives a cluster its Kubernetes, and that its faults.

// faults are what is wrong with the cluster.
type faults struct {
	crashing, fullDisk sets.Set[string]
	resizerStopped     bool
	driverFails        bool
	nodeFails          bool
	budgetBlocks       bool
	// largestDisk is the most that the driver calls possible, and quota the most that all claims may ask for.
	// Zero means no limit.
	largestDisk, quota resource.Quantity
}

// played is Kubernetes around one set, whose own fields have the objects.
type played struct {
	*kube.Cluster
	api         *kube.Memory
	volumes     map[string]*corev1.PersistentVolume
	attachments map[string]*storagev1.VolumeAttachment
}

// play forgets all volumes that the set has had.
func (c *cluster) play(set *statefulset.Set) {
	now, k := func() time.Time { return c.now }, &played{}
	k.api = kube.NewMemory(now, func(err error) { c.require(false, "%v", err) },
		kube.Single(&set.StatefulSet), kube.ByOrdinal(&set.Pods), kube.ByName(&set.Claims), kube.ByName(&k.volumes), kube.ByName(&k.attachments))
	c.uids++
	k.Cluster, k.api.Serial, c.played[set] = kube.New(k.api, "shop", now), c.uids*10000, k
	k.HostIP = "192.0.2.1"
	k.Run = func(pod *corev1.Pod) kube.Container {
		if pod.DeletionTimestamp != nil {
			return kube.Exited(0, "")
		}
		crashes := c.crashing.Has(pod.Name) || (c.fullDisk.Has(pod.Name) && set.Claims["data-"+pod.Name].Status.Capacity.Storage().Value() <= 1<<30)
		return kube.Container{Ready: !crashes, Crashing: crashes}
	}
	k.Driver.Attaches = func(*corev1.PersistentVolume) bool { return true }
	k.Driver.Expand = func(claim *corev1.PersistentVolumeClaim) error {
		switch {
		case !c.largestDisk.IsZero() && kube.Request(claim).Cmp(c.largestDisk) > 0:
			return kube.ErrTooLarge
		case c.driverFails:
			return errors.New("the array is on fire")
		case k.Attached(claim.Spec.VolumeName) && *claim.Spec.StorageClassName != online:
			return errors.New("the volume is in use")
		}
		return nil
	}
	k.Driver.ExpandFilesystem = func(*corev1.PersistentVolumeClaim) error {
		if c.nodeFails {
			return errors.New("the filesystem is damaged")
		}
		return nil
	}
}

// around finds the Kubernetes of a pod or claim.
func (c *cluster) around(name string) *played {
	stem := name[:strings.LastIndex(name, "-")]
	return c.played[c.sets[slices.IndexFunc(c.sets, func(set *statefulset.Set) bool { return strings.HasSuffix(stem, set.Name) })]]
}

func (c *cluster) kubernetes() []func() {
	var actors []func()
	for _, set := range c.sets {
		k := c.played[set]
		actors = append(actors, k.SyncSets, k.Attach, k.GrowFilesystems)
		for _, pod := range sortedValues(set.Pods) {
			actors = append(actors, func() { c.kubelet(c.locate(pod.Name)) })
		}
		actors = append(actors, func() {
			for _, claim := range set.Claims {
				if !c.resizerStopped {
					k.Resize(claim)
				}
			}
		})
	}
	return actors
}

// createPod makes missing claims from the stored templates, as happens whenever the claim webhook is down.
func (c *cluster) createPod(set *statefulset.Set, ordinal int) {
	delete(set.Pods, ordinal)
	c.played[set].MakeClaims(set.StatefulSet, ordinal)
	c.played[set].api.Create(kube.NewPod(set.StatefulSet, ordinal, set.Status.UpdateRevision))
}

func (c *cluster) terminate(pod *corev1.Pod) { c.around(pod.Name).api.Delete(pod) }

// kubelet has a new pod get its volumes and its node in the same turn, and confirms a deletion as the pod stops.
func (c *cluster) kubelet(set *statefulset.Set, ordinal int) {
	k, pod := c.played[set], set.Pods[ordinal]
	if pod == nil {
		return
	}
	if pod.Status.Phase == corev1.PodPending {
		k.Provision()
		k.BindClaims()
		k.Schedule()
		k.Attach()
	}
	if k.SyncPod(pod); kube.Ended(pod) {
		k.SyncPod(pod)
	}
}

// attached names the claims.
func (c *cluster) attached() sets.Set[string] {
	names := sets.New[string]()
	for _, k := range c.played {
		for volume := range k.attachments {
			names.Insert(k.volumes[volume].Spec.ClaimRef.Name)
		}
	}
	return names
}

// made counts the objects that have been made.
func (c *cluster) made() (serials int) {
	for _, k := range c.played {
		serials += k.api.Serial
	}
	return serials
}

// admitRequests is the quota's answer.
func (c *cluster) admitRequests(requests []model.SizeRequest) *report.Report {
	return model.QuotaShortfall(c.quotas(), requests)
}

func (c *cluster) quotas() []corev1.ResourceQuota {
	if c.quota.IsZero() {
		return nil
	}
	var used resource.Quantity
	for _, set := range c.sets {
		for _, claim := range set.Claims {
			used.Add(*kube.Request(claim))
		}
	}
	return []corev1.ResourceQuota{{
		ObjectMeta: metav1.ObjectMeta{Name: "disks"},
		Status: corev1.ResourceQuotaStatus{
			Hard: corev1.ResourceList{corev1.ResourceRequestsStorage: c.quota}, Used: corev1.ResourceList{corev1.ResourceRequestsStorage: used},
		},
	}}
}

// admitEviction is the disruption budget's answer.
func (c *cluster) admitEviction(pod *corev1.Pod) *report.Report {
	if c.budgetBlocks && kube.Ready(pod) {
		return report.Stall(v1alpha1.ReasonDisruptionBlocked, "The budget allows no disruption.")
	}
	return nil
}
