package webhook

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/kube"
)

// claimOf names its class in the field, in the old annotation, in both or in neither.
func claimOf(size, field, annotation string) corev1.PersistentVolumeClaim {
	claim := corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}}
	if size != "" {
		claim.Spec.Resources.Requests = kube.Sized(size)
	}
	if field != "" {
		claim.Spec.StorageClassName = &field
	}
	if annotation != "" {
		claim.Annotations = map[string]string{corev1.BetaStorageClassAnnotation: annotation}
	}
	return claim
}

func withAttributes(claim corev1.PersistentVolumeClaim, class string) corev1.PersistentVolumeClaim {
	claim.Spec.VolumeAttributesClassName = &class
	return claim
}

func TestWarnings(t *testing.T) {
	const wait = "kubectl -n shop get volumepolicy db --watch"
	for name, c := range map[string]struct {
		after    corev1.PersistentVolumeClaim
		override v1alpha1.Volume
		allow    v1alpha1.Allow
		says     []string
	}{
		"a larger size":         {after: claimOf("2Gi", "slow", ""), says: []string{wait}},
		"a lower size":          {after: claimOf("512Mi", "slow", ""), says: []string{"larger than 512Mi keep their size"}},
		"an equal size":         {after: claimOf("1073741824", "slow", "")},
		"another class":         {after: claimOf("1Gi", "fast", ""), says: []string{`get StorageClass "fast"`}},
		"no class any more":     {after: claimOf("1Gi", "", "")},
		"size and class":        {after: claimOf("2Gi", "", "fast"), says: []string{wait, `get StorageClass "fast"`}},
		"an overridden class":   {after: claimOf("1Gi", "fast", ""), override: v1alpha1.Volume{Name: "data", StorageClassName: new("slow")}},
		"a class under Restart": {after: claimOf("1Gi", "fast", ""), allow: v1alpha1.AllowRestart, says: []string{"until you set spec.allow to Move"}},
		"a class of a volume held to Restart": {
			after: claimOf("1Gi", "fast", ""), allow: v1alpha1.AllowMove, override: v1alpha1.Volume{Name: "data", Allow: v1alpha1.AllowRestart},
			says: []string{"set the allow of volume data in spec.volumes to Move"},
		},
		"a class under Move": {after: claimOf("1Gi", "fast", ""), allow: v1alpha1.AllowMove, says: []string{`move to StorageClass "fast"`}},
		"both under Shrink": {
			after: claimOf("512Mi", "fast", ""), allow: v1alpha1.AllowShrink, says: []string{"keep their size", `move to StorageClass "fast"`},
		},
		"an attributes class": {after: withAttributes(claimOf("1Gi", "slow", ""), "gold"), says: []string{`get VolumeAttributesClass "gold"`}},
		"an overridden attributes class": {
			after: withAttributes(claimOf("1Gi", "slow", ""), "gold"), override: v1alpha1.Volume{Name: "data", VolumeAttributesClassName: new("silver")},
			says: []string{"follow the VolumeAttributesClass in VolumePolicy db"},
		},
		"an overridden size": {
			after: claimOf("2Gi", "slow", ""), override: v1alpha1.Volume{Name: "data", Size: new(resource.MustParse("5Gi"))},
			says: []string{"follow the size in VolumePolicy db"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			policy := &v1alpha1.VolumePolicy{
				ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"},
				Spec:       v1alpha1.VolumePolicySpec{Allow: c.allow, Volumes: []v1alpha1.Volume{c.override}},
			}
			got := warnings(policy, []pending.Edit{{Before: claimOf("1Gi", "slow", ""), After: c.after}})
			if len(got) != len(c.says) {
				t.Fatalf("got %q, want %q", got, c.says)
			}
			for i, says := range c.says {
				if !strings.Contains(got[i], says) {
					t.Errorf("%q does not say %q", got[i], says)
				}
			}
		})
	}
}

func TestConform(t *testing.T) {
	for name, c := range map[string]struct {
		claim corev1.PersistentVolumeClaim
		class *string
		want  corev1.PersistentVolumeClaim
	}{
		"no class is declared":            {claimOf("1Gi", "slow", ""), nil, claimOf("2Gi", "slow", "")},
		"the declared size is lower":      {claimOf("5Gi", "", ""), nil, claimOf("2Gi", "", "")},
		"a class in the field":            {claimOf("1Gi", "slow", ""), new("fast"), claimOf("2Gi", "fast", "")},
		"a class in the old annotation":   {claimOf("1Gi", "", "slow"), new("fast"), claimOf("2Gi", "", "fast")},
		"a class in both":                 {claimOf("1Gi", "slow", "slow"), new("fast"), claimOf("2Gi", "fast", "fast")},
		"no size is Kubernetes' to judge": {claimOf("", "", ""), nil, claimOf("", "", "")},
	} {
		t.Run(name, func(t *testing.T) {
			before := c.claim.DeepCopy()
			got := conform(&c.claim, model.Volume{Name: "data", Size: resource.MustParse("2Gi"), Class: c.class})
			if !equality.Semantic.DeepEqual(*got, c.want) {
				t.Errorf("got %v, want %v", got, &c.want)
			}
			if !equality.Semantic.DeepEqual(&c.claim, before) {
				t.Error("the original was changed, so the patch would be empty")
			}
		})
	}
}
