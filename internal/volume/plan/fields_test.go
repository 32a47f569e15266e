package plan_test

import (
	"cmp"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/must"
)

// editFields sends an edit of db's spec through the webhook.
func editFields(change func(*appsv1.StatefulSetSpec)) edit {
	return func(c *cluster) {
		set := c.db()
		set.Spec.Selector, set.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}, map[string]string{"app": "db"}
		updated := set.DeepCopy()
		change(&updated.Spec)
		must.Get(pending.Record(set.StatefulSet, updated))
		set.StatefulSet = updated
	}
}

var (
	newOrder   = editFields(func(spec *appsv1.StatefulSetSpec) { spec.PodManagementPolicy = appsv1.ParallelPodManagement })
	newService = editFields(func(spec *appsv1.StatefulSetSpec) { spec.ServiceName = "other" })
	shareable  = editFields(func(spec *appsv1.StatefulSetSpec) {
		spec.VolumeClaimTemplates[0].Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	})
)

func movedForItsModes(c *cluster) {
	c.db().Spec.VolumeClaimTemplates[0].Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	claim := c.claim("data-db-2")
	claim.Spec.AccessModes, claim.Annotations = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}, map[string]string{v1alpha1.FollowsModesAnnotation: "true"}
}

func carriedOut(c *cluster) { must.Do(pending.CarryOut(c.db().StatefulSet)) }

func TestWhatAnImmutableFieldTakes(t *testing.T) {
	closed := editPolicy(func(spec *v1alpha1.VolumePolicySpec) {
		spec.Window = &v1alpha1.Window{Schedule: "0 0 29 2 *", Duration: metav1.Duration{Duration: time.Minute}}
	})
	for name, c := range map[string]struct {
		given        given
		reason, says string
		recreates    bool
		operation    v1alpha1.Operation
	}{
		"the order needs no restart":     {given: given{allow("Online"), closed, newOrder}, reason: "Progressing", recreates: true},
		"also under another operator":    {given: given{ownedByOperator, newOrder}, reason: "Progressing", recreates: true},
		"but a recreate":                 {given: given{templateSync("Keep"), newOrder}, reason: "RecreateFailed", says: "spec.podManagementPolicy"},
		"a Service needs a restart":      {given: given{allow("Online"), newService}, reason: "RestartNotAllowed", says: "spec.serviceName"},
		"and so the window":              {given: given{closed, newService}, reason: "Progressing", says: "window"},
		"it waits for no broken pod":     {given: given{newService, crashLoops("db-2"), after(time.Hour)}, reason: "Progressing", recreates: true},
		"a moved claim follows a revert": {given: given{allow("Move"), movedForItsModes}, reason: "Progressing", operation: v1alpha1.OperationMove},
		"its pods go in turn":            {given: given{newService, carriedOut}, reason: "Progressing", operation: v1alpha1.OperationReplace},
		"if that is still allowed":       {given: given{newService, carriedOut, allow("Online")}, reason: "RestartNotAllowed", says: "DNS name"},
		"an older mismatch stays":        {given: given{editSet(func(s *statefulset.Set) { s.Spec.ServiceName = "other" })}, reason: "Satisfied"},
		"access modes need a move":       {given: given{shareable}, reason: "MoveNotAllowed", says: "ReadWriteMany"},
		"and get one":                    {given: given{allow("Move"), shareable}, reason: "Progressing", operation: v1alpha1.OperationMove},
		"a hand-made claim keeps theirs": {given: given{allow("Move"), shareable, carriedOut}, reason: "Satisfied"},
	} {
		t.Run(name, func(t *testing.T) {
			next := decided(t, c.given)
			var operations []v1alpha1.Operation
			for _, change := range next.Create {
				operations = append(operations, change.Spec.Operation)
			}
			if next.Report.Reason != c.reason || !strings.Contains(next.Report.Message, c.says) || (len(next.Recreate) > 0) != c.recreates ||
				len(operations) > 1 || cmp.Or(operations...) != c.operation {
				t.Errorf("Got %+v, %d recreates and the changes %q.", next.Report, len(next.Recreate), operations)
			}
		})
	}
}
