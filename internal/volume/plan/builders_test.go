package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/autosize"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

// The storage classes of every test cluster.
const (
	online  = "online"  // its provisioner is known to grow an attached volume
	offline = "offline" // its provisioner is unknown, and refuses one
	boaster = "boaster" // is annotated Online, and refuses one all the same
	fixed   = "fixed"   // does not allow expansion
)

const storage = corev1.ResourceStorage

// cluster is one namespace with one policy. Tables decide on it as it is; the model in kubernetes_test.go and
// operator_test.go moves it on.
type cluster struct {
	t       failer
	now     time.Time
	policy  *v1alpha1.VolumePolicy
	sets    []*statefulset.Set
	classes []storagev1.StorageClass
	played  map[*statefulset.Set]*played
	// answer is what a table's change has just heard from the API server.
	answer *step.Answer
	events []corev1.Event
	uids   int
	usage  map[string]autosize.Readings
	// cooldowns and changesPerDay are the chart's.
	cooldowns     map[string]time.Duration
	changesPerDay map[string]int
	limitRanges   []corev1.LimitRange
	// rivals are those of every claim that a claimSelector matches.
	rivals   []string
	draining bool
	faults
	logbook
}

// edit is something that is so, or that happens.
type edit func(*cluster)

type given = []edit

// newCluster has had set db running for a day: three Ready pods, each with volume data of 1Gi on class online.
// Its policy allows Restart.
func newCluster(t failer, edits ...edit) *cluster {
	c := &cluster{
		t:   t,
		now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC),
		policy: &v1alpha1.VolumePolicy{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "policy", Generation: 1},
			Spec:       v1alpha1.VolumePolicySpec{Target: v1alpha1.Target{StatefulSet: "db"}, Allow: v1alpha1.AllowRestart},
		},
		classes: []storagev1.StorageClass{
			{ObjectMeta: metav1.ObjectMeta{Name: online}, Provisioner: "known.csi", AllowVolumeExpansion: new(true)},
			{ObjectMeta: metav1.ObjectMeta{Name: offline}, Provisioner: "unknown.csi", AllowVolumeExpansion: new(true)},
			{ObjectMeta: metav1.ObjectMeta{Name: boaster}, Provisioner: "unknown.csi", AllowVolumeExpansion: new(true)},
			{ObjectMeta: metav1.ObjectMeta{Name: fixed}, Provisioner: "known.csi"},
		},
		usage:  map[string]autosize.Readings{},
		played: map[*statefulset.Set]*played{},
		faults: faults{crashing: sets.New[string](), fullDisk: sets.New[string]()},
	}
	return c.then(annotateClass(boaster, "Online"), addSet("db", 3)).then(edits...)
}

func (c *cluster) then(edits ...edit) *cluster {
	for _, apply := range edits {
		apply(c)
	}
	return c
}

func all(edits ...edit) edit { return func(c *cluster) { c.then(edits...) } }

func after(d time.Duration) edit { return func(c *cluster) { c.now = c.now.Add(d) } }

func (c *cluster) time() metav1.Time { return metav1.NewTime(c.now) }

func (c *cluster) meta(name string) metav1.ObjectMeta {
	c.uids++
	return metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(fmt.Sprint("uid-", c.uids)), CreationTimestamp: c.time()}
}

func sortedValues[K int | string, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

// Finding things.

func (c *cluster) db() *statefulset.Set { return c.sets[0] }

func (c *cluster) locate(pod string) (*statefulset.Set, int) {
	if model.IsClaimMember(pod) {
		return c.db(), -1 // Only its claims are ever selected.
	}
	name, ordinal, _ := model.SplitNumber(pod)
	return c.sets[slices.IndexFunc(c.sets, func(set *statefulset.Set) bool { return set.Name == name })], ordinal
}

func (c *cluster) pod(name string) *corev1.Pod {
	set, ordinal := c.locate(name)
	return set.Pods[ordinal]
}

func (c *cluster) claim(name string) *corev1.PersistentVolumeClaim {
	for _, set := range c.sets {
		if claim := set.Claims[name]; claim != nil {
			return claim
		}
	}
	return nil
}

func (c *cluster) change(name string) *v1alpha1.VolumeChange {
	set, _ := c.locate(model.MemberOfChange(name))
	if i := slices.IndexFunc(set.Changes, func(change v1alpha1.VolumeChange) bool { return change.Name == name }); i >= 0 {
		return &set.Changes[i]
	}
	return nil
}

func (c *cluster) class(name string) *storagev1.StorageClass {
	return &c.classes[slices.IndexFunc(c.classes, func(class storagev1.StorageClass) bool { return class.Name == name })]
}

// Sets and their templates.

func addSet(name string, replicas int32) edit {
	return func(c *cluster) {
		set := &statefulset.Set{
			StatefulSet: &appsv1.StatefulSet{ObjectMeta: c.meta(name)},
			Pods:        map[int]*corev1.Pod{}, Claims: map[string]*corev1.PersistentVolumeClaim{},
		}
		set.Labels, set.Spec.Replicas = map[string]string{"app": "shop"}, &replicas
		set.Spec.Template.Spec.Containers = []corev1.Container{{Name: "server"}}
		set.Status.CurrentRevision, set.Status.UpdateRevision = "r", "r"
		c.sets = append(c.sets, set)
		c.setVolume(set, "data", online)
	}
}

// onClass gives db a volume of 1Gi on a class, as if it had always had it. It comes before other edits of db.
func onClass(volume, class string) edit {
	return func(c *cluster) { c.setVolume(c.db(), volume, class) }
}

func (c *cluster) setVolume(set *statefulset.Set, volume, class string) {
	template := corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: volume}}
	template.Spec.StorageClassName, template.Spec.Resources.Requests = &class, kube.Sized("1Gi")
	if volume == "data" {
		set.Spec.VolumeClaimTemplates = nil
	}
	set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, template)
	server := &set.Spec.Template.Spec.Containers[0]
	server.VolumeMounts = append(server.VolumeMounts, corev1.VolumeMount{Name: volume})
	clear(set.Claims)
	c.play(set)
	for ordinal := range int(*set.Spec.Replicas) {
		c.createPod(set, ordinal)
	}
	c.kubelet(set, 0)
	c.played[set].SyncPods()
	c.then(after(24 * time.Hour))
}

// resize edits the template of every set that has it, through the webhook.
func resize(volume, size string) edit {
	return func(c *cluster) {
		for _, set := range c.sets {
			templates, _, err := pending.Templates(set.DeepCopy())
			must.Do(err)
			for i := range templates {
				if templates[i].Name == volume {
					templates[i].Spec.Resources.Requests = kube.Sized(size)
				}
			}
			updated := set.DeepCopy()
			updated.Spec.VolumeClaimTemplates = templates
			_, err = pending.Record(set.StatefulSet, updated)
			must.Do(err)
			set.StatefulSet = updated
		}
	}
}

func editSet(change func(*statefulset.Set)) edit { return func(c *cluster) { change(c.db()) } }

func scale(replicas int32) edit {
	return editSet(func(s *statefulset.Set) { s.Spec.Replicas = &replicas })
}

// scaledDown also has the surplus pods gone.
func scaledDown(replicas int32) edit {
	return all(scale(replicas), editSet(func(s *statefulset.Set) {
		maps.DeleteFunc(s.Pods, func(ordinal int, _ *corev1.Pod) bool { return ordinal >= int(replicas) })
	}))
}

func parallel(c *cluster)    { c.db().Spec.PodManagementPolicy = appsv1.ParallelPodManagement }
func newImage(c *cluster)    { c.db().Status.UpdateRevision += "+" }
func rivalPolicy(c *cluster) { c.db().Rivals = []string{"other"} }
func setDeleting(c *cluster) { c.db().DeletionTimestamp = new(c.time()) }

func ownedByOperator(c *cluster) {
	c.db().OwnerReferences = []metav1.OwnerReference{{Kind: "Database", Name: "db", Controller: new(true)}}
}

// The policy.

func editPolicy(change func(*v1alpha1.VolumePolicySpec)) edit {
	return func(c *cluster) {
		change(&c.policy.Spec)
		c.policy.Generation++
	}
}

func allow(level v1alpha1.Allow) edit {
	return editPolicy(func(p *v1alpha1.VolumePolicySpec) { p.Allow = level })
}

func draining(c *cluster) { c.draining = true }

func paused(is bool) edit { return editPolicy(func(p *v1alpha1.VolumePolicySpec) { p.Paused = is }) }

func maxUnavailable(n int32) edit {
	return editPolicy(func(p *v1alpha1.VolumePolicySpec) { p.MaxUnavailable = &n })
}

func override(volumes ...v1alpha1.Volume) edit {
	return editPolicy(func(p *v1alpha1.VolumePolicySpec) { p.Volumes = volumes })
}

func templateSync(mode v1alpha1.TemplateSync) edit {
	return editPolicy(func(p *v1alpha1.VolumePolicySpec) { p.TemplateSync = mode })
}

func selecting(app string) edit {
	return editPolicy(func(p *v1alpha1.VolumePolicySpec) {
		p.Target = v1alpha1.Target{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}}
	})
}

func policyDeleting(c *cluster) { c.policy.DeletionTimestamp = new(c.time()) }

// Classes.

func annotateClass(name, expansion string) edit {
	return func(c *cluster) {
		c.class(name).Annotations = map[string]string{v1alpha1.ExpansionAnnotation: expansion}
	}
}

func classGone(name string) edit { return func(c *cluster) { c.class(name).Name = "renamed" } }
