package observe

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// +kubebuilder:rbac:groups=stowage.dev,resources=volumepolicies;volumechanges,verbs=get;list;watch
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=pods;persistentvolumeclaims,verbs=get;list;watch
// +kubebuilder:rbac:groups=storage.k8s.io,resources=storageclasses;volumeattachments,verbs=list;watch

// Cluster reads the objects that decisions depend on.
type Cluster struct {
	// Cache must have been prepared by Index.
	Cache client.Reader
	// Live asks the API server.
	Live client.Reader
	// OnlineProvisioners are known to grow a volume while it is attached.
	OnlineProvisioners []string
	// Cooldowns are the defaults of autoGrow.cooldown, by provisioner.
	Cooldowns map[string]time.Duration
	// ChangesPerDay are how often a volume may be changed in any 24 hours, by provisioner.
	ChangesPerDay map[string]int
	// Drain tells when Stowage is being uninstalled.
	Drain Drain
}

// Find returns an object, or nil if there is none.
func Find[T any, P interface {
	*T
	client.Object
}](ctx context.Context, from client.Reader, namespace, name string) (P, error) {
	if name == "" {
		return nil, nil
	}
	object := P(new(T))
	err := from.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return object, nil
}

// Targets returns the sets that a policy targets, by name.
func Targets(ctx context.Context, from client.Reader, policy *v1alpha1.VolumePolicy) ([]*appsv1.StatefulSet, error) {
	if policy.Spec.Target.Selector == nil {
		set, err := Find[appsv1.StatefulSet](ctx, from, policy.Namespace, policy.Spec.Target.StatefulSet)
		if set == nil {
			return nil, err
		}
		return []*appsv1.StatefulSet{set}, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(policy.Spec.Target.Selector)
	if err != nil {
		return nil, nil //nolint:nilerr // It matches nothing, and the plan reports it.
	}
	var list appsv1.StatefulSetList
	if err := from.List(ctx, &list, client.InNamespace(policy.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return nil, err
	}
	var sets []*appsv1.StatefulSet
	for i := range list.Items {
		sets = append(sets, &list.Items[i])
	}
	slices.SortFunc(sets, func(a, b *appsv1.StatefulSet) int { return strings.Compare(a.Name, b.Name) })
	return sets, nil
}

// WithPods pairs sets of one namespace with their pods, in one request.
func WithPods(ctx context.Context, from client.Reader, statefulSets ...*appsv1.StatefulSet) ([]statefulset.Set, error) {
	return withPods(ctx, from, statefulSets)
}

// WithPods pairs sets of one namespace with their pods, from the cache.
func (c Cluster) WithPods(ctx context.Context, statefulSets ...*appsv1.StatefulSet) ([]statefulset.Set, error) {
	if len(statefulSets) == 1 {
		return withPods(ctx, c.Cache, statefulSets, client.MatchingFields{podsBySet: statefulSets[0].Name})
	}
	return withPods(ctx, c.Cache, statefulSets)
}

func withPods(ctx context.Context, from client.Reader, statefulSets []*appsv1.StatefulSet, filters ...client.ListOption) ([]statefulset.Set, error) {
	if len(statefulSets) == 0 {
		return nil, nil
	}
	var filter client.ListOption = client.HasLabels{appsv1.StatefulSetPodNameLabel}
	if len(statefulSets) == 1 {
		selector, err := metav1.LabelSelectorAsSelector(statefulSets[0].Spec.Selector)
		if err != nil {
			return nil, err
		}
		filter = client.MatchingLabelsSelector{Selector: selector}
	}
	var pods corev1.PodList
	if err := from.List(ctx, &pods, append(filters, client.InNamespace(statefulSets[0].Namespace), filter)...); err != nil {
		return nil, err
	}
	var sets []statefulset.Set
	byName := map[string]statefulset.Set{}
	for _, set := range statefulSets {
		byName[set.Name] = statefulset.NewSet(set)
		sets = append(sets, byName[set.Name])
	}
	for i := range pods.Items {
		if set, ok := byName[statefulset.SetOf(pods.Items[i].Name)]; ok {
			set.AddPod(&pods.Items[i])
		}
	}
	return sets, nil
}

// AddClaims gives a set the claims that a policy reads, from the cache. They are found by name, since labels prove nothing.
func (c Cluster) AddClaims(ctx context.Context, set *statefulset.Set, policy *v1alpha1.VolumePolicy) error {
	if err := c.AddClaimsOf(ctx, set, statefulset.VolumeNames(policy, set.StatefulSet)); err != nil {
		return err
	}
	if err := c.AddClaimsOf(ctx, set, set.MarkedVolumes()); err != nil {
		return err
	}
	var err error
	set.Kept, err = listClaims(ctx, c.Cache, set.Namespace, client.MatchingFields{keptBySet: set.Name})
	return err
}

// AddClaimsOf gives a set the claims of some volumes, from the cache.
func (c Cluster) AddClaimsOf(ctx context.Context, set *statefulset.Set, volumes []string) error {
	for _, volume := range volumes {
		claims, err := c.ClaimsOf(ctx, set.Namespace, statefulset.Origin{Volume: volume, StatefulSet: set.Name})
		if err != nil {
			return err
		}
		for _, claim := range claims {
			set.Claims[claim.Name] = claim
		}
	}
	return nil
}

// ClaimsOf returns the claims of one template, from the cache.
func (c Cluster) ClaimsOf(ctx context.Context, namespace string, origin statefulset.Origin) ([]*corev1.PersistentVolumeClaim, error) {
	return listClaims(ctx, c.Cache, namespace, client.MatchingFields{claimsByStem: statefulset.ClaimName(origin.Volume, origin.StatefulSet)})
}

// claimsPerPage bounds what each of many passes at once has in memory.
const claimsPerPage = 100

// AddLiveClaims gives a set the claims of some volumes, from the API server. That cannot select by the start of a name,
// so the whole namespace goes by, a page at a time.
func (c Cluster) AddLiveClaims(ctx context.Context, set *statefulset.Set, volumes []string) error {
	for next := ""; ; {
		var page corev1.PersistentVolumeClaimList
		if err := c.Live.List(ctx, &page, client.InNamespace(set.Namespace), client.Limit(claimsPerPage), client.Continue(next)); err != nil {
			return err
		}
		for _, claim := range page.Items {
			stem := statefulset.StemOf(claim.Name)
			if slices.ContainsFunc(volumes, func(volume string) bool { return statefulset.ClaimName(volume, set.Name) == stem }) {
				set.Claims[claim.Name] = claim.DeepCopy()
			}
		}
		if next = page.Continue; next == "" {
			return nil
		}
	}
}

// listClaims returns claims by name.
func listClaims(ctx context.Context, from client.Reader, namespace string, filters ...client.ListOption) ([]*corev1.PersistentVolumeClaim, error) {
	var list corev1.PersistentVolumeClaimList
	err := from.List(ctx, &list, append(filters, client.InNamespace(namespace))...)
	var claims []*corev1.PersistentVolumeClaim
	for i := range list.Items {
		claims = append(claims, &list.Items[i])
	}
	slices.SortFunc(claims, func(a, b *corev1.PersistentVolumeClaim) int { return strings.Compare(a.Name, b.Name) })
	return claims, err
}

// AddRivals gives a set the names of the policies, other than this one, that target it.
func (c Cluster) AddRivals(ctx context.Context, set *statefulset.Set, policy *v1alpha1.VolumePolicy) error {
	policies, err := c.Policies(ctx, set)
	for _, other := range policies {
		if other.Name != policy.Name {
			set.Rivals = append(set.Rivals, other.Name)
		}
	}
	return err
}

// Changes returns the changes for a set's pods.
func (c Cluster) Changes(ctx context.Context, namespace, set string) ([]v1alpha1.VolumeChange, error) {
	return c.changesWith(ctx, namespace, client.MatchingFields{changesByTarget: set})
}

// ChangesOfSelected returns the changes for the claims that claimSelectors match. They are the cache's own, and must not be changed.
func (c Cluster) ChangesOfSelected(ctx context.Context, namespace string) ([]v1alpha1.VolumeChange, error) {
	return c.changesWith(ctx, namespace, client.MatchingFields{changesByTarget: ByClaimSelector}, client.UnsafeDisableDeepCopy)
}

// ChangesOfMember returns the changes for one pod, or one selected claim.
func (c Cluster) ChangesOfMember(ctx context.Context, namespace, member string) ([]v1alpha1.VolumeChange, error) {
	return c.changesWith(ctx, namespace, client.MatchingFields{changesByMember: member})
}

func (c Cluster) changesWith(ctx context.Context, namespace string, options ...client.ListOption) ([]v1alpha1.VolumeChange, error) {
	var changes v1alpha1.VolumeChangeList
	err := c.Cache.List(ctx, &changes, append(options, client.InNamespace(namespace))...)
	return changes.Items, err
}

// BusyChanges returns the changes that have work left, in a namespace or in all. They are the cache's own, and must not
// be changed.
func (c Cluster) BusyChanges(ctx context.Context, namespace string) ([]v1alpha1.VolumeChange, error) {
	return c.changesWith(ctx, namespace, client.MatchingFields{changesByBusy: changesByBusy}, client.UnsafeDisableDeepCopy)
}

// Classes returns the cluster's storage classes.
func (c Cluster) Classes(ctx context.Context) (model.Classes, error) {
	var classes storagev1.StorageClassList
	err := c.Cache.List(ctx, &classes, client.UnsafeDisableDeepCopy)
	return model.Classes{All: classes.Items, OnlineProvisioners: c.OnlineProvisioners, Cooldowns: c.Cooldowns, ChangesPerDay: c.ChangesPerDay}, err
}

// Attached reports whether a claim's volume is attached to a node, or is still being detached.
func (c Cluster) Attached(ctx context.Context, claim *corev1.PersistentVolumeClaim) (bool, error) {
	var attachments storagev1.VolumeAttachmentList
	err := c.Cache.List(ctx, &attachments, client.MatchingFields{attachmentsByVolume: claim.Spec.VolumeName})
	return len(attachments.Items) > 0, err
}
