package pending_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/diff"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// version2 is stored in users' clusters. Never edit it: every later release has to read it.
const version2 = `{"version":2,"templates":[{"spelling":"1073741824","metadata":{"name":"data"},` +
	`"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"2Gi"}}}}],` +
	`"reshape":{"author":"helm","spellings":{"data":"1073741824","old":"1073741824"},"names":["logs","data"],` +
	`"added":[{"metadata":{"name":"logs"},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}],` +
	`"podPatch":{"spec":{"$setElementOrder/containers":[{"name":"server"}],` +
	`"containers":[{"$setElementOrder/volumeMounts":[{"mountPath":"/logs"},{"mountPath":"/data"}],"image":"server:2","name":"server",` +
	`"volumeMounts":[{"mountPath":"/logs","name":"logs"},{"$patch":"delete","mountPath":"/old"}]}]}}}}`

func beforeVersion2() *appsv1.StatefulSet { return manifest(has("data"), has("old")) }

func afterVersion2() *appsv1.StatefulSet {
	return manifest(has("logs"), has("data"), sized("data", "2Gi"), image("server:2"))
}

func storedInVersion2(text string) *appsv1.StatefulSet {
	return annotated(manifest(has("data"), has("old"), sized("data", "1073741824"), sized("old", "1073741824")), text)
}

func TestVersion2IsRead(t *testing.T) {
	set := storedInVersion2(version2)
	expectFulfilled(t, set, afterVersion2())

	set.Spec.Template = corev1.PodTemplateSpec{} // The cache keeps little of it.
	expectAsked(t, set, true, data("2Gi"), volume("old", "1Gi"))
	added, removed := pending.Reshape(set)
	if !equality.Semantic.DeepEqual(added, []template{volume("logs", "1Gi")}) || !slices.Equal(removed, []string{"old"}) {
		t.Errorf("Reshape = %v, %v; want logs, old", added, removed)
	}
}

func TestVersion2IsWritten(t *testing.T) {
	if got := applied("helm", beforeVersion2(), afterVersion2())(t, beforeVersion2()).Annotations[v1alpha1.PendingEditAnnotation]; got != version2 {
		t.Errorf("wrote\n%s\nwant\n%s", got, version2)
	}
}

func TestAReshapeCanBeRepeatedAndReverted(t *testing.T) {
	for name, c := range map[string]struct{ from, to *appsv1.StatefulSet }{
		"a second template":         {manifest(has("data")), manifest(has("logs"), has("data"))},
		"the first template":        {manifest(), manifest(has("data"))},
		"in place of an emptyDir":   {manifest(scratch("data")), manifest(has("data"))},
		"one of two goes":           {manifest(has("data"), has("logs")), manifest(has("data"))},
		"the last one goes":         {manifest(has("data")), manifest()},
		"an emptyDir takes over":    {manifest(has("data")), manifest(scratch("data"))},
		"a rename":                  {manifest(has("data")), manifest(has("disk"))},
		"with a size":               {manifest(has("data")), manifest(has("data"), has("logs"), sized("data", "2Gi"))},
		"with other changes":        {manifest(has("data"), env("A"), env("B")), manifest(env("C"), env("B"), image("server:2"))},
		"a volume changes its kind": {manifest(scratch("data")), manifest(has("data"), placeholder("data"))},
	} {
		t.Run(name, func(t *testing.T) {
			set := applied("helm", c.from, c.to)(t, c.from)
			if !equality.Semantic.DeepEqual(set.Spec, c.from.Spec) {
				t.Fatalf("the stored spec changed:\n%s", diff.Diff(c.from.Spec, set.Spec))
			}
			expectFulfilled(t, set, c.to)

			again := applied("helm", c.to, c.to)(t, set)
			if !equality.Semantic.DeepEqual(again, set) {
				t.Errorf("the same manifest again changed the set:\n%s", diff.Diff(set, again))
			}
			if reverted := applied("helm", c.to, c.from)(t, again); !equality.Semantic.DeepEqual(reverted, c.from) {
				t.Errorf("the revert left:\n%s", diff.Diff(c.from, reverted))
			}
		})
	}
}

func TestWritesWhileAReshapeIsPending(t *testing.T) {
	var (
		none, one, two = manifest(), manifest(has("data")), manifest(has("data"), has("logs"))
		upgraded       = manifest(has("data"), has("logs"), image("server:2"))
		dropAnnotation = func(set *appsv1.StatefulSet) { set.Annotations = nil }
	)
	for name, c := range map[string]struct {
		from, to *appsv1.StatefulSet
		then     write
		want     *appsv1.StatefulSet
	}{
		"another's variable is kept":    {one, two, edited("other", env("A")), manifest(has("data"), has("logs"), env("A"))},
		"another's later image wins":    {one, upgraded, edited("other", image("server:3")), manifest(has("data"), has("logs"), image("server:3"))},
		"its author's own patch":        {one, two, edited("helm", env("A")), manifest(has("data"), has("logs"), env("A"))},
		"another's, with none stored":   {none, one, edited("other", env("A")), manifest(has("data"), env("A"))},
		"an editor's, with none stored": {none, one, edited("", env("A")), manifest(has("data"), env("A"))},
		"a volume added while Stowage is down outlives the last of the others": {
			manifest(scratch("data")), one, unseen(scratch("tmp")), manifest(has("data"), scratch("tmp")),
		},
		"so does a mount": {one, none, unseen(scratch("tmp")), manifest(scratch("tmp"))},
		"an upgrade":      {one, two, applied("helm", two, upgraded), upgraded},
		"a downgrade":     {one, upgraded, applied("helm", upgraded, two), two},
		"an upgrade with no template left": {
			one, none, applied("helm", none, manifest(image("server:2"))), manifest(image("server:2")),
		},
		"another tool repeats it": {two, one, applied("flux", one, one), one},
		"the name is corrected": {
			one, manifest(has("data"), has("lgos")), applied("helm", manifest(has("data"), has("lgos")), two), two,
		},
		"a removed template is wanted after all, and keeps its mount": {
			one, manifest(has("logs")), applied("helm", manifest(has("logs")), two), two,
		},
		"only a size is left of it": {
			one, two, applied("helm", two, manifest(has("data"), sized("data", "2Gi"))), manifest(has("data"), sized("data", "2Gi")),
		},
		"a revert while Stowage is down": {one, upgraded, unseen(sized("data", "1Gi")), one},
		"the annotation is removed":      {one, upgraded, edited("", dropAnnotation), one},
		"a size goes with it": {
			one, changed(two, sized("data", "9Ti")), edited("", dropAnnotation), manifest(has("data"), sized("data", "1073741824")),
		},
		"it is removed with none stored": {none, one, edited("", dropAnnotation), none},
	} {
		t.Run(name, func(t *testing.T) {
			expectFulfilled(t, c.then(t, applied("helm", c.from, c.to)(t, c.from)), c.want)
		})
	}
}

func TestAReshapeKeepsTheSpellingOfAnEarlierPendingEdit(t *testing.T) {
	first := manifest(has("data"), sized("data", "1G"))
	second, third := manifest(has("data"), sized("data", "2G")), manifest(has("data"), sized("data", "2G"), has("logs"))
	set := applied("helm", second, third)(t, applied("helm", first, second)(t, first))
	expectFulfilled(t, set, third)
	expectFulfilled(t, unseen(sized("data", "1G"))(t, set), first)
}

func TestReshapesThatAreRefused(t *testing.T) {
	one := manifest(has("data"))
	edit := applied("helm", one, manifest(has("data"), has("logs")))(t, one)
	many := func(set *appsv1.StatefulSet) {
		for i := range 64 {
			has(fmt.Sprint("v", i))(set)
		}
	}
	for name, c := range map[string]struct {
		stored *appsv1.StatefulSet
		edits  []change
		says   string
	}{
		"size zero":        {one, []change{has("logs"), sized("logs", "0")}, "from 1Mi to 1Ei"},
		"an absurd size":   {one, []change{has("logs"), sized("logs", "1e999999999")}, "1e999999999"},
		"no name":          {one, []change{has("")}, "lower-case"},
		"a dot":            {one, []change{has("my.logs")}, "lower-case"},
		"a long name":      {one, []change{has(strings.Repeat("a", 64))}, "up to 63"},
		"one name twice":   {one, []change{has("logs"), has("logs")}, "same name"},
		"65 templates":     {one, []change{many}, "at most 64"},
		"a huge change":    {one, []change{has("logs"), env(strings.Repeat("A", 300_000))}, "too large"},
		"an edit as read":  {edit, []change{has("cache")}, "still pending"},
		"a dangling mount": {one, []change{func(set *appsv1.StatefulSet) { set.Spec.VolumeClaimTemplates = nil }}, `still mount "data"`},
		"no access mode": {
			one, []change{has("logs"), func(set *appsv1.StatefulSet) { set.Spec.VolumeClaimTemplates[1].Spec.AccessModes = nil }}, "accessModes",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := pending.Record(c.stored, changed(c.stored, c.edits...))
			if err == nil || !strings.Contains(err.Error(), c.says) {
				t.Errorf("error = %v, want one that says %q", err, c.says)
			}
		})
	}
}

func TestAnUnusableReshapeIsNotCarriedOut(t *testing.T) {
	for name, c := range map[string]struct {
		old, text, says string
		// readable is a fault in the pod template's patch, which only the recreate looks at.
		readable bool
	}{
		"in version 1":            {old: `"version":2`, text: `"version":1`, says: "version 1"},
		"a name with no template": {old: `"names":[`, text: `"names":["cache",`, says: "does not match"},
		"a name twice":            {old: `"names":[`, text: `"names":["data",`, says: "same name"},
		"a size of zero":          {old: `"1Gi"`, text: `"0"`, says: "from 1Mi to 1Ei"},
		"an absurd size":          {old: `"1Gi"`, text: `"1e-999999999"`, says: "1e-999999999"},
		"an absurd pod quantity":  {old: `"image"`, text: `"resources":{"limits":{"cpu":"1e-999999999"}},"image"`, says: "1e-999999999", readable: true},
		"an unknown directive":    {old: `"delete"`, text: `"shred"`, says: "does not apply", readable: true},
	} {
		t.Run(name, func(t *testing.T) {
			set := storedInVersion2(strings.Replace(version2, c.old, c.text, 1))
			if added, removed := pending.Reshape(set); (len(added)+len(removed) > 0) != c.readable {
				t.Errorf("Reshape = %v, %v", added, removed)
			}
			if err := pending.CarryOut(set); err == nil || !strings.Contains(err.Error(), c.says) {
				t.Errorf("error = %v, want one that says %q", err, c.says)
			}
		})
	}
}

func TestAMountOfARemovedTemplateThatSomeoneAddsStopsTheRecreate(t *testing.T) {
	set := applied("helm", manifest(has("data")), manifest())(t, manifest(has("data")))
	set = edited("other", func(set *appsv1.StatefulSet) {
		set.Spec.Template.Spec.InitContainers = []corev1.Container{{Name: "backup", VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/d"}}}}
	})(t, set)
	if err := pending.CarryOut(set); err == nil || !strings.Contains(err.Error(), `"backup" would still mount "data"`) {
		t.Errorf("error = %v, want one about the mount", err)
	}
}
