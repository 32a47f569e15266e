package plan_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/test/kube"
)

func TestWhenASetIsRecreated(t *testing.T) {
	const pending = "RecreatePending"
	done := all(grow, allGrown)
	written := func(subresource string) edit {
		return func(c *cluster) {
			c.db().ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: subresource, Time: new(c.time())}}
		}
	}
	claimOwner := func(owner metav1.OwnerReference) edit {
		return editClaim("data-db-0", func(c *corev1.PersistentVolumeClaim) { c.OwnerReferences = []metav1.OwnerReference{owner} })
	}
	for name, c := range map[string]struct {
		given        given
		reason, says string
		recheck      time.Duration
	}{
		"nothing is asked for":           {reason: "Synced"},
		"an override is no pending edit": {given: given{overrideSize("2Gi"), allGrown}, reason: "Synced"},
		"the claims are done":            {given: given{done}, reason: "Recreating"},
		"the size was lowered":           {given: given{resize("data", "512Mi")}, reason: "Recreating"},
		"the claims are not done":        {given: given{grow}, reason: pending, says: "its PVCs have finished changing"},
		"the policy says Keep":           {given: given{done, templateSync("Keep")}, reason: "TemplateKept"},
		"another controller owns it":     {given: given{done, ownedByOperator}, reason: "TemplateKept"},
		"and the policy says Recreate":   {given: given{done, ownedByOperator, templateSync("Recreate")}, reason: "Recreating"},
		"Stowage is being uninstalled":   {given: given{done, draining}, reason: pending, says: "installed again"},
		"the policy is paused":           {given: given{done, paused(true)}, reason: pending, says: "resumed"},
		"a second policy targets it":     {given: given{done, rivalPolicy}, reason: pending},
		"it is being deleted":            {given: given{done, setDeleting}, reason: pending},
		"it has a finalizer":             {given: given{done, editSet(func(s *statefulset.Set) { s.Finalizers = []string{"a.io/b"} })}, reason: pending, says: "a.io/b"},
		"a pod is missing":               {given: given{done, podGone("db-1")}, reason: pending, says: "rollout"},
		"a pod is not Ready":             {given: given{done, crashLoops("db-1")}, reason: pending, says: "pod db-1"},
		"a pod is not adopted":           {given: given{done, editPod("db-1", func(p *corev1.Pod) { p.OwnerReferences = nil })}, reason: pending, says: "pod db-1"},
		"a rollout is under way":         {given: given{done, newImage}, reason: pending, says: "rollout"},
		"a rollout is partitioned":       {given: given{done, newImage, partition(3)}, reason: pending, says: "one revision"},
		"OnDelete has old pods":          {given: given{done, newImage, onDelete}, reason: pending, says: "up to date"},
		"OnDelete has a stale status":    {given: given{done, onDelete, editSet(func(s *statefulset.Set) { s.Status.CurrentRevision = "old" })}, reason: "Recreating"},
		"a pod owns a claim":             {given: given{done, claimOwner(metav1.OwnerReference{Kind: "Pod"})}, reason: pending, says: "owner references"},
		"an earlier set owns a claim":    {given: given{done, claimOwner(metav1.OwnerReference{Kind: "StatefulSet", Name: "db", UID: "old"})}, reason: pending, says: "owner references"},
		"it has just been edited":        {given: given{done, written(""), after(20 * time.Second)}, reason: pending, says: "been unchanged", recheck: 40 * time.Second},
		"a minute has passed since":      {given: given{done, written(""), after(time.Minute)}, reason: "Recreating"},
		"only its status was written":    {given: given{done, written("status")}, reason: "Recreating"},
		"a pod has just been restarted":  {given: given{done, podReplaced("db-1"), kubeletActs("db-1")}, reason: pending, says: "been unchanged", recheck: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			next := decided(t, c.given)
			if next.Templates.Reason != c.reason || !strings.Contains(next.Templates.Message, c.says) || next.RecheckAfter != c.recheck {
				t.Errorf("got %+v and a recheck after %s, want %s with %q after %s", next.Templates, next.RecheckAfter, c.reason, c.says, c.recheck)
			}
			if recreates := len(next.Recreate) > 0; recreates != (c.reason == "Recreating") {
				t.Errorf("recreates: %t", recreates)
			}
		})
	}
}

func TestWhenALapsedPendingEditIsRemoved(t *testing.T) {
	revertedUnseen := all(grow, editSet(func(s *statefulset.Set) { s.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests = kube.Sized("1Gi") }))
	for name, c := range map[string]struct {
		given   given
		removed bool
	}{
		"the webhook missed a revert": {given{revertedUnseen}, true},
		"there is no pending edit":    {given{}, false},
		"the pending edit stands":     {given{grow}, false},
		"it cannot be read":           {given{editSet(func(s *statefulset.Set) { s.Annotations = map[string]string{v1alpha1.PendingEditAnnotation: "{"} })}, false},
		"the policy is paused":        {given{revertedUnseen, paused(true)}, false},
		"a second policy targets it":  {given{revertedUnseen, rivalPolicy}, false},
	} {
		t.Run(name, func(t *testing.T) {
			if removed := len(decided(t, c.given).Lapsed) > 0; removed != c.removed {
				t.Errorf("removed: %t", removed)
			}
		})
	}
}

func TestARecreateIsBegunOnlyOnce(t *testing.T) {
	next := decided(t, given{grow, allGrown, editSet(func(s *statefulset.Set) { s.Recreate = template.Recreating("db") })})
	if len(next.Recreate) > 0 || next.Templates.Reason != "Recreating" || next.Report.Reason != satisfied {
		t.Errorf("begins %d, and reports %+v and %+v", len(next.Recreate), next.Templates, next.Report)
	}
}

func TestAKeptTemplateDoesNotHideAPendingOne(t *testing.T) {
	next := decided(t, given{addSet("cache", 1), selecting("shop"), ownedByOperator, grow})
	if next.Templates.Reason != "RecreatePending" || !strings.Contains(next.Templates.Message, "StatefulSet cache") {
		t.Errorf("got %+v", next.Templates)
	}
}
