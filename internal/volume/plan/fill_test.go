package plan_test

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/change"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

func filledFrom(sources ...v1alpha1.Source) edit {
	return all(mayMove, override(v1alpha1.Volume{Name: "all", From: sources}))
}

func editFill(change func(*v1alpha1.Volume)) edit {
	return editPolicy(func(p *v1alpha1.VolumePolicySpec) {
		p.Volumes = slices.Clone(p.Volumes)
		change(&p.Volumes[0])
	})
}

func into(volume, path string) v1alpha1.Source { return v1alpha1.Source{Volume: volume, Path: path} }

// merge has one pod, whose volumes data and wal are to become all.
var merge = all(onClass("wal", offline), onePod, claimGone("wal-db-1", "wal-db-2"), filledFrom(into("data", "data"), into("wal", "wal")))

func withTemplate(set *statefulset.Set, volume, class string) {
	template := corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: volume}}
	template.Spec.StorageClassName, template.Spec.Resources.Requests = &class, kube.Sized("1Gi")
	template.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, template)
	server := &set.Spec.Template.Spec.Containers[0]
	server.VolumeMounts = append(server.VolumeMounts, corev1.VolumeMount{Name: volume})
}

// templateAdded is a recreate that leaves the pods as they are.
func templateAdded(volume, class string) edit {
	return editSet(func(set *statefulset.Set) { withTemplate(set, volume, class) })
}

// templatePending goes through the webhook, and so waits for a recreate.
func templatePending(volume, class string) edit {
	return editSet(func(set *statefulset.Set) {
		updated := statefulset.Set{StatefulSet: set.DeepCopy()}
		withTemplate(&updated, volume, class)
		_, err := pending.Record(set.StatefulSet, updated.StatefulSet)
		must.Do(err)
		set.StatefulSet = updated.StatefulSet
	})
}

func placeholder(size, class string) edit {
	return func(c *cluster) {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: c.meta("all-db-0"), Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}}
		claim.Spec.StorageClassName, claim.Spec.Resources.Requests = &class, kube.Sized(size)
		claim.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: &v1alpha1.GroupVersion.Group, Kind: "VolumeChange"}
		c.db().Claims[claim.Name] = claim
	}
}

func ownedBySet(claim string) edit {
	return func(c *cluster) {
		c.db().Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: "Delete"}
		c.claim(claim).OwnerReferences = kube.ControlledBy(c.db().StatefulSet)
	}
}

func copied(progress v1alpha1.CopyStatus) edit {
	return func(c *cluster) {
		status := &c.change("db-0-1").Status
		status.Step, status.Copy = v1alpha1.StepCopying, &progress
	}
}

var (
	upgradedFirst = all(templateAdded("all", online), podReplaced("db-0"), kubeletActs("db-0"))
	marked        = all(annotated("data-db-0", v1alpha1.FilledAnnotation, "all"), annotated("wal-db-0", v1alpha1.FilledAnnotation, "other,all"))
)

func TestWhatIsFilled(t *testing.T) {
	fill := func(shape string) string { return "db-0-1 Fill all=" + shape }
	runPolicyCases(t, map[string]policyCase{
		"the sum, on the first source's class": {given{merge}, fill("2Gi/online<data<wal"), progressing, ""},
		"the policy's size and class": {given{merge, editFill(func(v *v1alpha1.Volume) {
			v.Size, v.StorageClassName = new(resource.MustParse("1Gi")), new(fixed)
		})}, fill("1Gi/fixed<data<wal"), progressing, ""},
		"the template's class":                 {given{merge, templateAdded("all", fixed)}, fill("2Gi/fixed<data<wal"), progressing, ""},
		"a requested template's class":         {given{merge, templatePending("all", fixed)}, fill("2Gi/fixed<data<wal"), progressing, ""},
		"the set would take its sources along": {given{merge, ownedBySet("wal-db-0")}, "", "SourceNotRetained", "wal-db-0"},
		"a recreate would not":                 {given{merge, ownedBySet("wal-db-0"), templatePending("all", online)}, fill("2Gi/online<data<wal"), progressing, ""},
		"a waiting claim has a class that is no longer wanted": {
			given{merge, placeholder("2Gi", online), editFill(func(v *v1alpha1.Volume) { v.StorageClassName = new(fixed) })}, "", "InvalidSpec", "Delete that PVC"},
		"or too large a size": {
			given{merge, placeholder("2Ti", online), editFill(func(v *v1alpha1.Volume) { v.Size = new(resource.MustParse("2Gi")) })}, "", "InvalidSpec", "Delete that PVC"},
		"a waiting claim has its say":   {given{merge, placeholder("5Gi", fixed)}, fill("5Gi/fixed<data<wal"), progressing, ""},
		"a source counts once":          {given{merge, filledFrom(into("data", "a"), into("data", "b"))}, fill("1Gi/online<data<data"), progressing, ""},
		"an absent source is left out":  {given{merge, filledFrom(into("tier", "tier"), into("wal", "wal"))}, fill("1Gi/offline<wal"), progressing, ""},
		"a shared prefix is no overlap": {given{merge, filledFrom(into("data", "db"), into("wal", "db2"))}, fill("2Gi/online<data<wal"), progressing, ""},
		"every pod at once": {
			given{scaledDown(2), claimGone("data-db-2"), filledFrom(into("data", ""))}, "db-1-1 Fill all=1Gi/online<data, " + fill("1Gi/online<data"), progressing, ""},
		"growth goes before the upgrade": {given{merge, grow}, "db-0-1 Online data=2Gi", progressing, ""},
		"a pod born with both":           {given{onClass("all", online), filledFrom(into("data", ""))}, "", satisfied, "6 of 6"},

		"an uninstall does not strand a pod": {given{merge, templateAdded("all", online), draining}, fill("2Gi/online<data<wal"), "Paused", ""},
		"but starts no other fill":           {given{merge, draining}, "", "Paused", ""},

		"below Move":              {given{merge, allow(v1alpha1.AllowRestart)}, "", "MoveNotAllowed", "Set spec.allow to Move"},
		"too late":                {given{merge, upgradedFirst}, "", "DestinationNotEmpty", "scale StatefulSet db to 0"},
		"from a block device":     {given{merge, block("wal-db-0")}, "", "BlockVolume", "wal-db-0"},
		"every source is absent":  {given{filledFrom(into("typo", ""))}, "", "UnknownVolume", "Correct its `from`"},
		"from itself":             {given{filledFrom(into("all", ""))}, "", "InvalidSpec", "from itself"},
		"the same path twice":     {given{merge, filledFrom(into("data", "a"), into("wal", "a/"))}, "", "InvalidSpec", "overlap"},
		"a path within another":   {given{merge, filledFrom(into("data", "a/b"), into("wal", "a"))}, "", "InvalidSpec", "overlap"},
		"a path beside the root":  {given{merge, filledFrom(into("data", ""), into("wal", "wal"))}, "", "InvalidSpec", "overlap"},
		"its from was taken away": {given{merge, placeholder("2Gi", online), templateAdded("all", online), podReplaced("db-0"), override()}, "", "InvalidSpec", "has no `from`"},
	})
}

func TestWhenItIsSafeToUpgrade(t *testing.T) {
	const yes, no = "It is safe to upgrade", "Do not upgrade"
	begun, caughtUp := all(planned, placeholder("2Gi", online)), copied(v1alpha1.CopyStatus{CaughtUp: true})
	for name, c := range map[string]struct {
		given        given
		reason, says string
	}{
		"nothing has begun":          {given{merge}, progressing, no},
		"the copy is under way":      {given{merge, begun, copied(v1alpha1.CopyStatus{})}, progressing, no},
		"it has caught up":           {given{merge, begun, caughtUp}, "Prepared", yes},
		"it has to be cold":          {given{merge, begun, copied(v1alpha1.CopyStatus{Cold: true})}, "Prepared", "nothing has been copied or checked"},
		"its claim was deleted":      {given{merge, begun, caughtUp, claimGone("all-db-0")}, progressing, no},
		"the sources were edited":    {given{merge, begun, caughtUp, filledFrom(into("data", "x"), into("wal", "wal"))}, progressing, no},
		"an absent source is named":  {given{merge, filledFrom(into("data", "a"), into("wal", "b"), into("tier", "c")), begun, caughtUp}, "Prepared", "left out: tier."},
		"a new pod has no volume":    {given{merge, begun, caughtUp, scale(2), podReplaced("db-1")}, progressing, "pod db-1"},
		"a source is being replaced": {given{onePod, filledFrom(into("data", "")), unbound("data-db-0")}, progressing, no},
		"it is done":                 {given{merged}, "Prepared", yes},
	} {
		t.Run(name, func(t *testing.T) { expectReport(t, *decided(t, c.given).Prepared, c.reason, c.says) })
	}
	if prepared := decided(t, given{merge, upgradedFirst}).Prepared; prepared.Reason != "DestinationNotEmpty" {
		t.Errorf("a policy that is too late reports %+v", prepared)
	}
	if prepared := decided(t, nil).Prepared; prepared != nil {
		t.Errorf("a policy with no from reports %+v", prepared)
	}
}

func TestPodsThatLackANewVolume(t *testing.T) {
	added := templateAdded("wal", online)
	runPolicyCases(t, map[string]policyCase{
		"the lowest goes first":    {given{added}, "db-0-1 Replace", progressing, ""},
		"also with room for all":   {given{added, parallel, maxUnavailable(3)}, "db-0-1 Replace", progressing, ""},
		"the next waits for it":    {given{added, podReplaced("db-0")}, "", progressing, ""},
		"and then follows":         {given{added, podReplaced("db-0"), kubeletActs("db-0")}, "db-1-1 Replace", progressing, ""},
		"below Restart":            {given{added, allow(v1alpha1.AllowOnline)}, "", "RestartNotAllowed", "lacks the volume"},
		"a higher pod cannot come": {given{added, podGone("db-2")}, "", "DisruptionBlocked", "Delete pod db-0"},
		"unless there is room":     {given{added, podGone("db-2"), maxUnavailable(2)}, "db-0-1 Replace", progressing, ""},
		"a fill stops its own pod": {given{merge, templateAdded("all", online)}, "db-0-1 Fill all=2Gi/online<data<wal", progressing, ""},
	})
}

func TestAPendingReshape(t *testing.T) {
	for name, c := range map[string]struct {
		given     given
		recreates bool
	}{
		"is carried out":            {given{templatePending("wal", online)}, true},
		"not below Restart":         {given{templatePending("wal", online), allow(v1alpha1.AllowOnline)}, false},
		"not ahead of its fill":     {given{merge, templatePending("all", online)}, false},
		"once the fill is prepared": {given{merge, templatePending("all", online), planned, placeholder("2Gi", online), copied(v1alpha1.CopyStatus{CaughtUp: true}), after(time.Minute)}, true},
	} {
		t.Run(name, func(t *testing.T) {
			next := decided(t, c.given)
			if (len(next.Recreate) > 0) != c.recreates || next.Report.Reason == satisfied {
				t.Errorf("recreates %d sets and reports %+v and %+v, want a recreate: %t", len(next.Recreate), next.Report, next.Templates, c.recreates)
			}
		})
	}
}

// A forced delete takes a pod out of sight while it still writes.
func TestAFillHoldsItsPodUntilThatHasStopped(t *testing.T) {
	s := jobs["split"](t, 1)
	s.settle(s.everyone)
	s.upgradeIfPrepared()
	s.untilStep(v1alpha1.StepFinishing)
	vc, pod := s.changes[firstMove], s.pods["db-0"].DeepCopy()
	if pod.Status.Phase = corev1.PodRunning; !change.Holds(vc, pod) {
		t.Error("a pod that may be writing is released")
	}
	if pod.Status.Phase = corev1.PodFailed; change.Holds(vc, pod) {
		t.Error("a pod that has stopped is held")
	}
}
