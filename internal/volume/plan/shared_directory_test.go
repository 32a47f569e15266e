package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
)

func TestNoClaimIsMadeInADirectoryThatOthersShare(t *testing.T) {
	const labelled = "${.PVC.namespace}/${.PVC.labels.app}"
	retains := func(c *cluster) { c.class(fixed).ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain) }
	label := editClaim(filling, func(claim *corev1.PersistentVolumeClaim) { claim.Labels = map[string]string{"app": "db"} })
	toClass := editPolicy(func(p *v1alpha1.VolumePolicySpec) { p.Volumes[0].StorageClassName = new(fixed) })
	for name, c := range map[string]struct {
		pattern string
		given   given
		shared  bool
	}{
		"no pattern":                      {"", nil, false},
		"one for the namespace":           {"${.PVC.namespace}", nil, true},
		"one for all":                     {"data", nil, true},
		"one that is never deleted":       {"data", given{retains}, false},
		"one for each claim":              {"{{ .PVC.Namespace }}/{{ .PVC.Name }}", nil, false},
		"a label that the claim has":      {labelled, given{label}, false},
		"a label that it lacks":           {labelled, nil, true},
		"only that, so a name of its own": {"${.PVC.labels.app}", nil, false},
	} {
		for job, asked := range map[string]edit{"move": all(onePod, mayMove, override(v1alpha1.Volume{Name: "data"})), "fill": merge} {
			t.Run(name+" "+job, func(t *testing.T) {
				pattern := func(cluster *cluster) { cluster.class(fixed).Parameters = map[string]string{"pathPattern": c.pattern} }
				next := decided(t, append(given{asked, toClass, pattern}, c.given...))
				if refused := next.Report.Reason == v1alpha1.ReasonDestinationNotEmpty; refused != c.shared || refused == (len(next.Create) > 0) {
					t.Errorf("Creates %d changes, and reports %+v.", len(next.Create), next.Report)
				}
			})
		}
	}
}
