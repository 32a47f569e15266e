package recreate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestDecide(t *testing.T) {
	type given = []event
	orphaning := terminatingWith(metav1.FinalizerOrphanDependents)
	for name, c := range map[string]struct {
		given given
		want  verb
	}{
		"first, the set is marked":           {nil, markSet},
		"then its claims are pinned":         {given{justMarked}, protectClaims},
		"also those that it is about to own": {given{justMarked, claimsDisowned}, protectClaims},
		"the claims are pinned":              {given{justMarked, claimsPinned}, deleteSet},
		"it retains its claims":              {given{retaining, justMarked}, deleteSet},
		"but Argo CD would prune them":       {given{retaining, justMarked, tracked}, protectClaims},
		"a claim of a scaled-down pod is still owned": {given{justMarked, claimsPinned, func(w *state) {
			w.claims["data-db-7"] = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data-db-7", OwnerReferences: w.pods[0].OwnerReferences}}
		}}, protectClaims},
		"one that is not stays so": {given{justMarked, claimsPinned, func(w *state) {
			w.claims["data-db-7"] = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data-db-7"}}
		}}, deleteSet},
		"the successor has not been seen by its controller": {given{claimsPinned, madeAgain, func(w *state) { w.live.Status.ObservedGeneration = 0 }}, wait},
		"it has":                            {given{claimsPinned, madeAgain}, unpinClaims},
		"the recreate was called off":       {given{claimsPinned, policyGone}, unpinClaims},
		"the successor would lose data":     {given{justMarked, claimsPinned, losesData}, unmarkSet},
		"that shows only in the gap":        {given{at(stepDeleted), orphaned, losesData}, restoreSet},
		"the journal has missed the create": {given{at(stepDeleted), justMarked, madeAgain}, noteStanding},
		"killed before the delete":          {given{justMarked, claimsPinned, at(stepDeleting)}, deleteSet},
		"killed after the delete":           {given{justMarked, at(stepDeleting), orphaning}, noteDeleted},
		"the set terminates":                {given{justMarked, at(stepDeleted), orphaning}, wait},
		"it is scaled meanwhile":            {given{justMarked, at(stepDeleted), orphaning, scaledUp}, noteDeleted},
		"killed until it was gone":          {given{at(stepDeleting), orphaned}, noteDeleted},
		"the same, with no replicas": {
			given{at(stepDeleting), setGone, podsGone, func(w *state) { w.journal.Set.Spec.Replicas = new(int32(0)) }}, noteDeleted,
		},
		"the gap":                          {given{at(stepDeleted), orphaned}, createSet},
		"the pods are lost in the gap":     {given{at(stepDeleted), setGone, podsGone}, createSet},
		"only the policy goes in the gap":  {given{at(stepDeleted), orphaned, policyGone}, createSet},
		"there never was a Service":        {given{at(stepDeleted), orphaned, serviceGone, func(w *state) { w.journal.HadService = false }}, createSet},
		"the successor exists":             {given{justMarked, madeAgain}, unmarkSet},
		"the successor has been unmarked":  {given{at(stepDeleted), madeAgain}, forget},
		"the owner replaced the set first": {given{madeAgain}, forget},

		"a pod fails before the mark":                      {given{podUnready}, forget},
		"a pod fails after the mark":                       {given{justMarked, claimsPinned, podUnready}, unmarkSet},
		"the policy goes before it":                        {given{policyGone}, forget},
		"the policy goes after it":                         {given{justMarked, claimsPinned, policyGone}, unmarkSet},
		"Stowage is being uninstalled":                     {given{justMarked, claimsPinned, func(w *state) { w.draining = true }}, unmarkSet},
		"it is, in the gap":                                {given{at(stepDeleted), orphaned, func(w *state) { w.draining = true }}, createSet},
		"the policy is edited":                             {given{justMarked, claimsPinned, func(w *state) { w.policy.Generation++ }}, unmarkSet},
		"the policy is being deleted":                      {given{justMarked, claimsPinned, func(w *state) { w.policy.DeletionTimestamp = new(metav1.Unix(1, 0)) }}, unmarkSet},
		"the set is scaled":                                {given{justMarked, scaledUp}, unmarkSet},
		"the set's spec is edited":                         {given{justMarked, claimsPinned, func(w *state) { w.live.Spec.MinReadySeconds = 5 }}, unmarkSet},
		"the set gets a label":                             {given{justMarked, claimsPinned, func(w *state) { w.live.Labels["v"] = "2" }}, unmarkSet},
		"the set gets an annotation":                       {given{justMarked, claimsPinned, func(w *state) { w.live.Annotations["v"] = "2" }}, unmarkSet},
		"the set gets an owner":                            {given{justMarked, claimsPinned, func(w *state) { w.live.OwnerReferences = w.pods[0].OwnerReferences }}, unmarkSet},
		"the pending edit is reverted":                     {given{justMarked, claimsPinned, func(w *state) { setSize(w.live, "1Gi") }}, unmarkSet},
		"an apply asks for Retain":                         {given{justMarked, claimsPinned, func(w *state) { w.live.Spec.PersistentVolumeClaimRetentionPolicy = nil }}, unmarkSet},
		"a user orphan-deletes the set":                    {given{justMarked, orphaning}, forget},
		"a user has orphan-deleted it":                     {given{orphaned}, forget},
		"a user's delete came first":                       {given{justMarked, at(stepDeleting), terminatingWith(metav1.FinalizerDeleteDependents)}, forget},
		"it left the pods to be reaped":                    {given{at(stepDeleting), setGone}, doubt},
		"it is taking the pods along":                      {given{at(stepDeleting), orphaned, podsTerminating}, doubt},
		"or a drain took them while the operator was dead": {given{at(stepDeleting), setGone, podsGone}, doubt},
		"the journal outlasts the doubt":                   {given{at(stepInDoubt), setGone, podsGone}, wait},
		"until the set is back":                            {given{at(stepInDoubt), madeAgain}, forget},
		"or the policy is gone":                            {given{at(stepInDoubt), setGone, podsGone, policyGone}, forget},
		"the set never finishes terminating":               {given{justMarked, at(stepDeleted), orphaning, minutesLater}, noteStuck},
		"which is said once":                               {given{justMarked, at(stepDeleted), orphaning, minutesLater, func(w *state) { w.journal.Stuck = true }}, wait},

		"the Service goes in the gap": {given{at(stepDeleted), orphaned, serviceGone}, abandon},
		"the policy of the same release goes in the gap": {
			given{at(stepDeleted), orphaned, policyGone, func(w *state) { w.journal.Policy.SameRelease = true }}, abandon,
		},
		"abandoned pods still run":       {given{at(stepAbandoned), orphaned}, wait},
		"abandoned pods are deleted":     {given{at(stepAbandoned), setGone, podsGone}, forget},
		"an abandoned set is made again": {given{at(stepAbandoned), madeAgain}, forget},
	} {
		t.Run(name, func(t *testing.T) {
			if got := decide(journalled(t, c.given...)); got != c.want {
				t.Errorf("decided to %s, want to %s", got, c.want)
			}
		})
	}
}
