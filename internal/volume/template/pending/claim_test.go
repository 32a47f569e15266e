package pending_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/must"
)

type claimEdit func(*corev1.PersistentVolumeClaimSpec)

func claimManifest(size, class string) claimEdit {
	return func(spec *corev1.PersistentVolumeClaimSpec) {
		spec.Resources.Requests, spec.StorageClassName = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}, nil
		if class != "" {
			spec.StorageClassName = &class
		}
	}
}

func boundClaim() *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, VolumeMode: new(corev1.PersistentVolumeFilesystem), VolumeName: "pv",
	}}
	claimManifest("10Gi", "slow")(&claim.Spec)
	claim.Status.Capacity = claim.Spec.Resources.Requests.DeepCopy()
	return claim
}

func inBrief(claim *corev1.PersistentVolumeClaim) string {
	if claim == nil {
		return ""
	}
	return fmt.Sprintf("%dGi %s", claim.Spec.Resources.Requests.Storage().Value()>>30, *claim.Spec.StorageClassName)
}

func TestAnEditOfAClaim(t *testing.T) {
	for name, c := range map[string]struct {
		edits                  []claimEdit
		fixed                  bool
		stored, asked, refusal string
	}{
		"a growth is Kubernetes' own":       {edits: []claimEdit{claimManifest("20Gi", "slow")}, stored: "20Gi slow"},
		"a growth that its class refuses":   {edits: []claimEdit{claimManifest("20Gi", "slow")}, fixed: true, stored: "10Gi slow", asked: "20Gi slow"},
		"a shrink":                          {edits: []claimEdit{claimManifest("5Gi", "slow")}, stored: "10Gi slow", asked: "5Gi slow"},
		"a class, with a growth":            {edits: []claimEdit{claimManifest("20Gi", "fast")}, stored: "10Gi slow", asked: "20Gi fast"},
		"no class keeps the claim's":        {edits: []claimEdit{claimManifest("5Gi", "")}, stored: "10Gi slow", asked: "5Gi slow"},
		"the same size in other units":      {edits: []claimEdit{claimManifest("10240Mi", "slow")}, stored: "10Gi slow"},
		"applied twice":                     {edits: []claimEdit{claimManifest("5Gi", "fast"), claimManifest("5Gi", "fast")}, stored: "10Gi slow", asked: "5Gi fast"},
		"corrected":                         {edits: []claimEdit{claimManifest("5Gi", "fast"), claimManifest("6Gi", "slow")}, stored: "10Gi slow", asked: "6Gi slow"},
		"taken back":                        {edits: []claimEdit{claimManifest("5Gi", "fast"), claimManifest("10Gi", "slow")}, stored: "10Gi slow"},
		"replaced by a growth":              {edits: []claimEdit{claimManifest("5Gi", "slow"), claimManifest("20Gi", "slow")}, stored: "20Gi slow"},
		"a size without its unit":           {edits: []claimEdit{claimManifest("5", "slow")}, refusal: "from 1Mi to 1Ei"},
		"a class is patched after a shrink": {edits: []claimEdit{claimManifest("5Gi", "slow"), func(spec *corev1.PersistentVolumeClaimSpec) { spec.StorageClassName = new("fast") }}, stored: "10Gi slow", asked: "5Gi fast"},
		"a volume mode":                     {edits: []claimEdit{func(spec *corev1.PersistentVolumeClaimSpec) { spec.VolumeMode = new(corev1.PersistentVolumeBlock) }}, refusal: "volumeMode"},
	} {
		t.Run(name, func(t *testing.T) {
			claim := boundClaim()
			for _, edit := range c.edits {
				updated := claim.DeepCopy()
				edit(&updated.Spec)
				if err := pending.RecordClaim(claim, updated, !c.fixed); err != nil {
					if c.refusal == "" || !strings.Contains(err.Error(), c.refusal) {
						t.Fatalf("refused with %q, want %q", err, c.refusal)
					}
					return
				}
				claim = updated
			}
			if asked, err := pending.Claim(claim); err != nil || inBrief(claim) != c.stored || inBrief(asked) != c.asked {
				t.Errorf("stored %q and pending %q, want %q and %q: %v", inBrief(claim), inBrief(asked), c.stored, c.asked, err)
			}
		})
	}
}

func TestAClaimsEditLapsesIfItIsRevertedUnseen(t *testing.T) {
	claim := boundClaim()
	claimManifest("5Gi", "slow")(&claim.Spec)
	if err := pending.RecordClaim(boundClaim(), claim, true); err != nil {
		t.Fatal(err)
	}
	claimManifest("10Gi", "slow")(&claim.Spec)
	if asked, err := pending.Claim(claim); asked != nil || err != nil {
		t.Errorf("%q is still pending: %v", inBrief(asked), err)
	}
}

func TestADamagedEditOfAClaimIsAnError(t *testing.T) {
	for _, text := range []string{"{", `{"version": 9}`, `{"version": 1, "original": "1Gi", "spec": {}}`} {
		claim := boundClaim()
		claim.Annotations = map[string]string{v1alpha1.PendingEditAnnotation: text}
		if asked, err := pending.Claim(claim); err == nil {
			t.Errorf("%s reads as %v", text, asked)
		}
	}
}

func TestAManifestThatCatchesUpWithAGrowthEndsTheEdit(t *testing.T) {
	claim := boundClaim()
	claimManifest("5Gi", "slow")(&claim.Spec)
	must.Succeed(t, pending.RecordClaim(boundClaim(), claim, true))
	pending.Resize(claim, resource.MustParse("22Gi"))
	if asked := must.Get(pending.Claim(claim)); inBrief(asked) != "5Gi slow" || inBrief(claim) != "22Gi slow" {
		t.Fatalf("%q is stored, and %q pending", inBrief(claim), inBrief(asked))
	}
	claimManifest("22Gi", "slow")(&claim.Spec)
	if asked := must.Get(pending.Claim(claim)); asked != nil {
		t.Errorf("%q is still pending", inBrief(asked))
	}
}

func TestTheOldClassAnnotationMayBecomeTheField(t *testing.T) {
	stored := boundClaim()
	stored.Annotations = map[string]string{corev1.BetaStorageClassAnnotation: "slow"}
	updated := stored.DeepCopy()
	stored.Spec.StorageClassName = nil
	must.Succeed(t, pending.RecordClaim(stored, updated, true))
	if asked := must.Get(pending.Claim(updated)); asked != nil || updated.Spec.StorageClassName == nil {
		t.Errorf("the claim is %v", updated)
	}
}
