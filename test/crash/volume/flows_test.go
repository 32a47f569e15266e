package volume

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/test/argocd"
	"stowage.dev/stowage/test/kube"
)

// flow is one job for the engine. Its set starts with claims of 2Gi.
type flow struct {
	name     string
	replicas int32
	class    string
	allow    v1alpha1.Allow
	// shape changes the first manifest.
	shape func(*appsv1.StatefulSet)
	// ask edits the user's files to begin the flow, and askMore while it runs.
	ask, askMore func(*site)
	// react is the user's part in the flow itself.
	react func(*site)
	// confined means that only root may read the files, and that SELinux keeps a mover from a volume that is not relabelled for it.
	confined bool
	// remote means that the case has two nodes.
	remote bool
	// want is where an undisturbed run ends, and evictions what it costs.
	want      []string
	evictions int
}

var flows = []flow{
	{
		name: "online", replicas: 2, class: online, allow: v1alpha1.AllowOnline,
		ask: growKeepingTemplate, askMore: resizeTemplate("4Gi"),
		want: []string{"data-db-0 3Gi online", "data-db-1 3Gi online"},
	},
	{
		name: "offline", replicas: 2, class: offline, allow: v1alpha1.AllowRestart,
		shape: func(set *appsv1.StatefulSet) { set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement },
		ask:   declare("3Gi", nil), askMore: declare("4Gi", nil),
		want: []string{"data-db-0 3Gi offline", "data-db-1 3Gi offline"}, evictions: 2,
	},
	{
		name: "fallback", replicas: 1, class: refuses, allow: v1alpha1.AllowRestart,
		ask: declare("3Gi", nil), askMore: declare("4Gi", nil),
		want: []string{"data-db-0 3Gi refuses"}, evictions: 1,
	},
	{
		name: "resumed", replicas: 1, class: offline, allow: v1alpha1.AllowRestart,
		ask: declare("3Gi", nil), askMore: declare("4Gi", nil), react: pauseFirstChange,
		want: []string{"data-db-0 3Gi offline"}, evictions: 1,
	},
	{
		name: "recreate", replicas: 1, class: online, allow: v1alpha1.AllowOnline,
		shape: ownClaims, ask: resizeTemplate("3Gi"), askMore: resizeTemplate("4Gi"),
		want: []string{"data-db-0 3Gi online, owned"},
	},
	{
		name: "selector", replicas: 2, class: online, allow: v1alpha1.AllowRestart, shape: ownClaims,
		ask: func(s *site) {
			spec, labels := &s.user.manifest.Spec, map[string]string{"app": "other", "tier": "data"}
			spec.Selector, spec.Template.Labels = &metav1.LabelSelector{MatchLabels: labels}, labels
		},
		askMore: resizeTemplate("3Gi"),
		want:    []string{"data-db-0 2Gi online, owned", "data-db-1 2Gi online, owned"},
	},
	{
		name: "final", replicas: 1, class: online, allow: v1alpha1.AllowOnline,
		shape: ownClaims, ask: growKeepingTemplate, askMore: resizeTemplate("4Gi"), react: removePolicyUntilRecreated,
		want: []string{"data-db-0 3Gi online, owned"},
	},
	{
		name: "move", replicas: 1, class: online, allow: v1alpha1.AllowShrink,
		ask: declare("1Gi", new(late)), askMore: declare("3Gi", new(late)),
		want: []string{"data-db-0 1Gi late", "data-db-0-kept 2Gi online"}, evictions: 1,
	},
	{
		name: "cold-move", replicas: 1, class: online, allow: v1alpha1.AllowShrink, confined: true,
		ask: declare("1Gi", new(late)), askMore: declare("3Gi", new(late)),
		want: []string{"data-db-0 1Gi late", "data-db-0-kept 2Gi online"}, evictions: 1,
	},
	{
		name: "remote-move", replicas: 1, class: near, allow: v1alpha1.AllowShrink, remote: true,
		ask: declare("1Gi", new(far)), askMore: declare("3Gi", new(far)),
		want: []string{"data-db-0 1Gi far", "data-db-0-kept 2Gi near"}, evictions: 1,
	},
	{
		name: "fill", replicas: 1, class: online, allow: v1alpha1.AllowMove,
		shape: func(set *appsv1.StatefulSet) {
			track(set)
			useVolumes(set, "data", "wal")
		},
		ask: func(s *site) {
			s.user.declared.Volumes = []v1alpha1.Volume{{Name: merged, From: []v1alpha1.Source{{Volume: "data", Path: "data"}, {Volume: "wal", Path: "wal"}}}}
		},
		askMore: func(s *site) { s.user.declared.Volumes[0].Size = new(resource.MustParse("5Gi")) },
		react:   upgradeOncePrepared,
		want:    []string{"all-db-0 4Gi online", "data-db-0 2Gi online", "wal-db-0 2Gi online"},
	},
	{
		name: "rollback", replicas: 1, class: online, allow: v1alpha1.AllowMove,
		ask: askForRollback, askMore: declare("3Gi", nil),
		want: []string{"data-db-0 2Gi online", "data-db-0-kept 2Gi online"}, evictions: 1,
	},
	{
		name: "add-template", replicas: 2, class: online, allow: v1alpha1.AllowRestart, shape: track,
		ask: func(s *site) { useVolumes(s.user.manifest, "data", "wal") }, askMore: resizeTemplate("3Gi"), react: giveUpAddedVolume,
		want: []string{"data-db-0 2Gi online", "data-db-1 2Gi online", "wal-db-0 2Gi online", "wal-db-1 2Gi online"}, evictions: 2,
	},
	{
		// The edit comes with no from, as one that the last release stored.
		name: "rename", replicas: 1, class: online, allow: v1alpha1.AllowMove,
		shape: track,
		ask: func(s *site) {
			useVolumes(s.user.manifest, merged)
			s.user.manifest.Spec.Template.Spec.Containers[0].VolumeMounts[0].MountPath = "/data"
		},
		askMore: resizeTemplate("3Gi"), react: followRenameRemedies,
		want: []string{"all-db-0 2Gi online", "data-db-0 2Gi online"}, evictions: 1,
	},
}

func manifestOf(f flow) *appsv1.StatefulSet {
	labels := map[string]string{"app": setName}
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: setName}, Spec: appsv1.StatefulSetSpec{
		Replicas: &f.replicas, ServiceName: setName, Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "server", Image: "server"}}},
		},
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, StorageClassName: &f.class,
			Resources: corev1.VolumeResourceRequirements{Requests: kube.Sized("2Gi")},
		}}},
	}}
	if useVolumes(set, "data"); f.shape != nil {
		f.shape(set)
	}
	return set
}

// track makes the claims part of an Application of Argo CD's.
func track(set *appsv1.StatefulSet) {
	set.Spec.VolumeClaimTemplates[0].Labels = map[string]string{argocd.TrackingLabel: setName}
}

// ownClaims has the claims deleted with the set, and pruned without it.
func ownClaims(set *appsv1.StatefulSet) {
	set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: "Delete"}
	track(set)
}

func growKeepingTemplate(s *site) {
	s.user.declared.TemplateSync = v1alpha1.TemplateSyncKeep
	resizeTemplate("3Gi")(s)
}

// removePolicyUntilRecreated deletes the policy once the claims have grown, and applies it again after the final recreate.
func removePolicyUntilRecreated(s *site) {
	switch u, policy, set := &s.user, s.policy(), s.set(); {
	case policy != nil && !u.interrupted && s.report().Reason == v1alpha1.ReasonSatisfied:
		u.interrupted = true
		s.delete(u, policy)
	case policy == nil && u.interrupted && set != nil && !template.HasStaleTemplates(set) && len(s.journals()) == 0:
		s.applyPolicy()
	}
}

func resizeTemplate(size string) func(*site) {
	return func(s *site) { s.user.manifest.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests = kube.Sized(size) }
}

func declare(size string, class *string) func(*site) {
	return func(s *site) {
		s.user.declared.Volumes = []v1alpha1.Volume{{Name: "data", Size: new(resource.MustParse(size)), StorageClassName: class}}
	}
}

// upgradeOncePrepared deletes the set, and makes another with the merged volume a turn later.
func upgradeOncePrepared(s *site) {
	policy := s.policy()
	if policy == nil || policy.Status.ObservedGeneration != policy.Generation || !s.user.installed || hasTemplate(s.user.manifest, merged) ||
		!meta.IsStatusConditionTrue(policy.Status.Conditions, v1alpha1.ConditionPrepared) {
		return
	}
	// The check after each write ends with the user's delete, which Prepared has called safe.
	pruned := argocd.Pruned(nil, []corev1.PersistentVolumeClaim{*s.claim("data-db-0"), *s.claim("wal-db-0")})
	s.require(notPruned, len(pruned) == 0, "the sources %v are not spared", pruned)
	useVolumes(s.user.manifest, merged)
	s.user.firstManifest = s.user.manifest.DeepCopy() // An upgrade is not taken back.
	s.do(s.deleteSet)
	s.user.next = append(s.user.next, s.applySet)
}

// followRenameRemedies carries the data once a stall says how. A revert that would leave data behind is given up.
func followRenameRemedies(s *site) {
	u, policy := &s.user, s.policy()
	if policy == nil || policy.Status.ObservedGeneration != policy.Generation || !u.installed {
		return
	}
	if reason := s.report().Reason; len(u.declared.Volumes) == 0 && (reason == v1alpha1.ReasonDataLeftBehind || reason == v1alpha1.ReasonInvalidSpec) {
		s.flow.ask(s)
		u.declared.Volumes = []v1alpha1.Volume{{Name: merged, From: []v1alpha1.Source{{Volume: "data"}}}}
		s.do(s.applyPolicy, s.applySet)
	}
}

// giveUpAddedVolume follows the remedy of a revert that comes after a pod has run on the new volume.
func giveUpAddedVolume(s *site) {
	if u := &s.user; u.installed && s.policy() != nil && len(u.declared.Volumes) == 0 && s.report().Reason == v1alpha1.ReasonDataLeftBehind {
		u.declared.Volumes = []v1alpha1.Volume{{Name: "wal", MayStart: []v1alpha1.VolumeState{v1alpha1.VolumeEmpty}}}
		s.do(s.applyPolicy)
	}
}

// pauseFirstChange gets that cancelled, so that its name is free again while the second one runs.
func pauseFirstChange(s *site) {
	change := s.busyChange()
	if s.user.interrupted || change == nil || change.Status.Hold == nil || s.operator.evictions > 0 || s.policy() == nil || s.user.declared.Paused {
		return
	}
	s.user.interrupted = true
	s.pause(true)
	s.user.next = append(s.user.next, func() bool {
		if s.busyChange() != nil {
			return false
		}
		s.pause(false)
		return true
	})
}

// askForRollback first makes what a move would have left: a kept claim with the data as it was then.
func askForRollback(s *site) {
	const claim, name = "data-db-0", "data-db-0-kept-1"
	kept := &corev1.PersistentVolumeClaim{ObjectMeta: s.named(name), Spec: *s.user.manifest.Spec.VolumeClaimTemplates[0].Spec.DeepCopy()}
	kept.Annotations = map[string]string{v1alpha1.ReplacedAnnotation: claim, v1alpha1.ReplacedInAnnotation: setName}
	s.create(s.user, kept)
	s.rest(s.kube.Provision, s.bindClaims)
	l, volume := &s.ledger, s.claim(name).Spec.VolumeName
	l.disks[volume], l.kept, l.wantedBack = maps.Clone(l.acknowledged), maps.Clone(l.acknowledged), volume
	s.serve(s.pod(podName(0)))
	s.user.declared.Rollback = []v1alpha1.Rollback{{To: name, LeaveLaterWritesBehind: true}}
}
