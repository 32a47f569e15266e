package transfer

import (
	"cmp"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/change/swap"
	"stowage.dev/stowage/internal/volume/model"
)

const noProvisioner = "kubernetes.io/no-provisioner"

func (c *Copy) NewClaim(m swap.Move) *corev1.PersistentVolumeClaim {
	source := c.origin.Sources(m)[0].Claim
	claim := c.ClaimFor(m, model.NewClaimName(c.Change, m.ClaimMove), source)
	claim.Annotations, claim.Spec.Selector = map[string]string{v1alpha1.ChangeAnnotation: c.Change.Name}, c.selectorFor(m, source)
	claim.Labels, claim.Finalizers = map[string]string{v1alpha1.RoleLabel: "new", v1alpha1.NoBackupLabel: "true"}, []string{v1alpha1.MoveFinalizer}
	c.Inherit(claim, source, c.Target.Workload.Operated)
	c.ownDirectory(claim, source)
	// A class that binds at once would pick any zone. The provisioner honours the scheduler's annotation for it too.
	if class := c.Classes.Find(m.StorageClassName); class != nil && len(class.AllowedTopologies) == 0 && c.node() != "" &&
		ptr.Deref(class.VolumeBindingMode, "") != "WaitForFirstConsumer" {
		claim.Annotations[model.SelectedNode] = c.node()
	}
	return claim
}

// selectorFor keeps a new claim to the volumes that were meant for its template. A claim with a selector is never
// provisioned, so a class that provisions gets none but the template's own. Tools such as Velero leave one on claims.
func (c *Copy) selectorFor(m swap.Move, source *corev1.PersistentVolumeClaim) *metav1.LabelSelector {
	class := c.Classes.Find(m.StorageClassName)
	sameClass, byHand := ptr.Deref(model.ClassOf(source), "") == m.StorageClassName, class == nil || class.Provisioner == noProvisioner
	var selector *metav1.LabelSelector
	if sameClass && byHand && !model.MadeForFill(source) {
		selector = source.Spec.Selector
	}
	for _, volume := range c.Target.Volumes {
		if volume.Name == m.Volume && (sameClass || byHand) {
			selector = cmp.Or(volume.Selector, selector)
		}
	}
	for _, template := range c.Target.Added {
		if template.Name == m.Volume && (sameClass || byHand) {
			selector = cmp.Or(template.Spec.Selector, selector)
		}
	}
	return selector
}

// Some provisioners make a volume's directory from a class's pathPattern, and hand it out again if it exists. Deleting
// either volume then deletes the data of both.

// These read the patterns of nfs-subdir-external-provisioner, local-path-provisioner and JuiceFS.
var (
	metadataInPattern = regexp.MustCompile(`(?i)\.pvc\.(labels|annotations)(?:\.|\s+")([\w./-]+)`)
	nameInPattern     = regexp.MustCompile(`(?i)\.(pvc\.name|pvname)\b`)
)

// ownDirectory changes the inherited values that would give a new claim the directory of the old one.
func (c *Copy) ownDirectory(claim, old *corev1.PersistentVolumeClaim) {
	class := c.Classes.Find(*claim.Spec.StorageClassName)
	if class == nil || nameInPattern.MatchString(class.Parameters["pathPattern"]) {
		return
	}
	for _, match := range metadataInPattern.FindAllStringSubmatch(class.Parameters["pathPattern"], -1) {
		from, to := old.Annotations, claim.Annotations
		if strings.EqualFold(match[1], "labels") {
			from, to = old.Labels, claim.Labels
		}
		if key := match[2]; from[key] != "" {
			to[key] = model.OwnName(c.Change, strings.TrimRight(from[key], "/"))
		}
	}
}
