package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/change"
	"stowage.dev/stowage/internal/volume/change/step"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/target/claims"
)

// labelledJob starts a job whose claims have what a chart, Kubernetes, Argo CD, Trident and Stowage put on them.
func labelledJob(t *testing.T, job string, owners ...metav1.OwnerReference) *site {
	s := jobs[job](t, 1, func(set *appsv1.StatefulSet) {
		set.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}
	})
	s.set.OwnerReferences = owners
	for _, claim := range s.claims {
		claim.Labels = map[string]string{"app": "db", "team": "shop", "app.kubernetes.io/instance": "db", v1alpha1.ClusterLabel: "db"}
		claim.Annotations = map[string]string{
			"encrypt": "yes", "pv.kubernetes.io/bind-completed": "yes", "volume.kubernetes.io/selected-node": "gone",
			corev1.BetaStorageClassAnnotation: eager, "argocd.argoproj.io/tracking-id": "db", corev1.LastAppliedConfigAnnotation: "{}",
			"trident.netapp.io/cloneFromPVC": "seed", v1alpha1.RetiredAnnotation: "true",
		}
	}
	return s
}

func (s *site) firstNewClaim() *corev1.PersistentVolumeClaim {
	var claim *corev1.PersistentVolumeClaim
	s.until(func() bool {
		if change := s.changes[firstMove]; change != nil {
			claim = s.claims[model.NewClaimName(change, change.Spec.Moves[0])]
		}
		return claim != nil
	})
	return claim
}

func wantKeys(t *testing.T, what string, got map[string]string, want string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(maps.Keys(got)), slices.Sorted(strings.FieldsSeq(want))) {
		t.Errorf("%s are %v, want %s", what, got, want)
	}
}

const (
	sharedLabels      = " team app.kubernetes.io/instance stowage.dev/role "
	sharedAnnotations = " encrypt argocd.argoproj.io/sync-options argocd.argoproj.io/compare-options stowage.dev/change "
)

func TestANewClaimHasTheOldOnesMetadataFromItsCreation(t *testing.T) {
	for name, c := range map[string]struct {
		owners []metav1.OwnerReference
		labels string
	}{
		"of a chart":     {nil, "app"},
		"of an operator": {[]metav1.OwnerReference{{Kind: "Elasticsearch"}}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := labelledJob(t, "move", c.owners...)

			claim := s.firstNewClaim()

			wantKeys(t, "the labels", claim.Labels, c.labels+sharedLabels+v1alpha1.NoBackupLabel)
			wantKeys(t, "the annotations", claim.Annotations, sharedAnnotations)
			everything := &v1alpha1.VolumePolicy{Spec: v1alpha1.VolumePolicySpec{Target: v1alpha1.Target{ClaimSelector: &metav1.LabelSelector{}}}}
			if claims.Selects(everything, claim) {
				t.Error("a claimSelector selects it")
			}
		})
	}
}

func TestANewClaimIsNotGivenTheOldOnesDirectory(t *testing.T) {
	const key = "nfs.io/storage-path"
	for pattern, renamed := range map[string]string{
		"${.PVC.namespace}/${.PVC.annotations." + key + "}": key,
		`{{ index .PVC.Annotations "` + key + `" }}`:        key,
		"${.pvc.labels.app}":                                "app",
		"{{ .PVC.Labels.team }}/{{ .PVName }}":              "",
		"${.PVC.labels.team}/${.PVC.name}":                  "",
	} {
		for _, job := range []string{"move", "merge"} {
			t.Run(job+" "+pattern, func(t *testing.T) {
				s := labelledJob(t, job)
				for _, claim := range s.claims {
					claim.Annotations[key] = "db/"
				}
				s.until(func() bool {
					return s.changes[firstMove] != nil && change.Next(s.changeState(s.changes[firstMove])).Verb == step.Probe
				})
				observed := s.changeState(s.changes[firstMove])
				observed.Classes.All = slices.Clone(observed.Classes.All)
				for i := range observed.Classes.All {
					observed.Classes.All[i].Parameters = map[string]string{"pathPattern": pattern}
				}

				claim := change.Next(observed).Objects[0]

				has := labels.Merge(claim.GetLabels(), claim.GetAnnotations())
				for name, old := range map[string]string{key: "db/", "app": "db", "team": "shop"} {
					if elsewhere := !strings.HasPrefix(has[name]+"/", strings.TrimSuffix(old, "/")+"/"); has[name] == "" || elsewhere != (name == renamed) {
						t.Errorf("%s is %q, and was %q", name, has[name], old)
					}
				}
			})
		}
	}
}

func TestANewVolumeOnTheOldOnesStorageIsNeverDeleted(t *testing.T) {
	type source = corev1.PersistentVolumeSource
	nfs := func(server, path string) source {
		return source{NFS: &corev1.NFSVolumeSource{Server: server, Path: path}}
	}
	hostPath := source{HostPath: &corev1.HostPathVolumeSource{Path: "/opt/db"}}
	local := source{Local: &corev1.LocalVolumeSource{Path: "/opt/db"}}
	csi := func(handle string) source {
		return source{CSI: &corev1.CSIPersistentVolumeSource{VolumeHandle: handle}}
	}
	for name, c := range map[string]struct {
		old, given source
		shared     bool
	}{
		"the same directory": {nfs("a", "/x/db"), nfs("a", "/x/db/"), true},
		"the one above":      {nfs("a", "/x/db"), nfs("a", "/x"), true},
		"one below":          {nfs("a", "/x/db"), nfs("a", "/x/db/new"), true},
		"a hostPath":         {hostPath, hostPath, true},
		"a local one":        {local, local, true},
		"the same dataset":   {csi("db"), csi("db"), true},
		"another dataset":    {csi("db"), csi("db2"), false},
		"one beside it":      {nfs("a", "/x/db"), nfs("a", "/x/db-2"), false},
		"another server":     {nfs("a", "/x/db"), nfs("b", "/x/db"), false},
	} {
		for _, cancelled := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", cancelled ", cancelled), func(t *testing.T) {
				s := jobs["move"](t, 1)
				var move v1alpha1.MoveStatus
				s.until(func() bool {
					if change := s.changes[firstMove]; change != nil && len(change.Status.Moves) > 0 {
						move = change.Status.Moves[0]
					}
					return move.NewVolume != "" && s.volumes[move.NewVolume].Annotations[v1alpha1.StampAnnotation] != ""
				})
				s.volumes[move.OldVolume].Spec.PersistentVolumeSource, s.volumes[move.NewVolume].Spec.PersistentVolumeSource = c.old, c.given
				if cancelled {
					s.policy.Spec.Paused = true
				}

				s.settle(s.everyone)

				volume := s.volumes[move.NewVolume]
				if retained := volume != nil && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain; retained != c.shared {
					t.Errorf("retained is %t, want %t", retained, c.shared)
				}
				if c.shared && !cancelled {
					expectReport(t, report.Of(s.changes[firstMove].Status.Conditions), v1alpha1.ReasonDestinationNotEmpty, "shares its storage")
				}
			})
		}
	}
}

func TestAFilledClaimIsLeftOutOfBackupsOnlyIfAllItsSourcesAre(t *testing.T) {
	for excluded, want := range map[string]string{"data-db-0": "", "wal-db-0": "", "data-db-0 wal-db-0": "true"} {
		s := labelledJob(t, "merge")
		for name := range strings.FieldsSeq(excluded) {
			s.claims[name].Labels[v1alpha1.NoBackupLabel] = "true"
		}

		s.until(func() bool { return s.claims["all-db-0"] != nil })

		if has := s.claims["all-db-0"].Labels[v1alpha1.NoBackupLabel]; has != want {
			t.Errorf("with %s left out, the label is %q, want %q", excluded, has, want)
		}
	}
}

// Velero restores a claim without its volumeName, unless it restores the PersistentVolume too.
func TestARestoredClaimIsNotFilledWithOldData(t *testing.T) {
	s := jobs["merge"](t, 1)
	s.settle(s.everyone)
	s.upgradeIfPrepared()
	s.settle(s.everyone)
	clear(s.changes)
	clear(s.pods)
	restored := s.claims["all-db-0"]
	restored.Spec.VolumeName, restored.Status = "", corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}

	next := plan.For(s.policyState())

	if len(next.Create) > 0 {
		t.Errorf("it begins a %s", next.Create[0].Spec.Operation)
	}
	expectReport(t, next.Report, v1alpha1.ReasonDataLeftBehind, "selector")
}

func TestAKeptClaimHasTheMetadataThatSelectsNothing(t *testing.T) {
	s := labelledJob(t, "move")

	s.until(func() bool { return len(s.kept()) > 0 })

	wantKeys(t, "the labels", s.kept()[0].Labels, sharedLabels)
	wantKeys(t, "the annotations", s.kept()[0].Annotations, sharedAnnotations+"stowage.dev/replaced stowage.dev/replaced-in")
}

func TestAFilledClaimHasItsSourcesAnnotations(t *testing.T) {
	s := labelledJob(t, "merge")

	s.until(func() bool { return s.claims["all-db-0"] != nil })

	if claim := s.claims["all-db-0"]; claim.Labels["team"] != "shop" || claim.Annotations["encrypt"] != "yes" || claim.Annotations[corev1.BetaStorageClassAnnotation] != "" {
		t.Errorf("the claim has %v and %v", claim.Labels, claim.Annotations)
	}
}

func TestNoClaimThatStaysIsLeftOutOfBackups(t *testing.T) {
	for name, c := range map[string]struct {
		job     string
		happens func(*site)
		claims  int
	}{
		"a move":     {"move", func(*site) {}, 4},
		"a rollback": {"rollback", func(*site) {}, 3},
		"a merge":    {"merge", func(s *site) { s.settle(s.everyone); s.upgradeIfPrepared() }, 3},
		"a merge whose copy is all that is left of a source": {"merge", func(s *site) {
			s.settle(s.everyone)
			s.forfeit(s.claims["wal-db-0"])
		}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			s := jobs[c.job](t, 1)
			c.happens(s)

			s.settle(s.everyone)

			if len(s.claims) != c.claims {
				t.Errorf("the claims are %v, want %d", slices.Sorted(maps.Keys(s.claims)), c.claims)
			}
			for name, claim := range s.claims {
				if claim.Labels[v1alpha1.NoBackupLabel] != "" {
					t.Errorf("claim %s is left out of backups", name)
				}
			}
		})
	}
}
