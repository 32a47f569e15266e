package change

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
)

// Some provisioners make a volume's directory from a class's pathPattern, and hand it out again if it exists. Deleting
// either volume then deletes the data of both.

// These read the patterns of nfs-subdir-external-provisioner, local-path-provisioner and JuiceFS.
var (
	metadataInPattern = regexp.MustCompile(`(?i)\.pvc\.(labels|annotations)(?:\.|\s+")([\w./-]+)`)
	nameInPattern     = regexp.MustCompile(`(?i)\.(pvc\.name|pvname)\b`)
)

// ownDirectory changes the inherited values that would give a new claim the directory of the old one.
func (m *moving) ownDirectory(claim, old *corev1.PersistentVolumeClaim) {
	class := m.Classes.Find(*claim.Spec.StorageClassName)
	if class == nil || nameInPattern.MatchString(class.Parameters["pathPattern"]) {
		return
	}
	for _, match := range metadataInPattern.FindAllStringSubmatch(class.Parameters["pathPattern"], -1) {
		from, to := old.Annotations, claim.Annotations
		if strings.EqualFold(match[1], "labels") {
			from, to = old.Labels, claim.Labels
		}
		if key := match[2]; from[key] != "" {
			to[key] = model.OwnName(m.Change, strings.TrimRight(from[key], "/"))
		}
	}
}

// sharesStorage reports whether a move was given its old volume's directory or disk again, or one above or below it.
func (m *moving) sharesStorage(t transfer) bool {
	if !m.copies() || t.oldVolume == nil || t.newVolume == nil {
		return false
	}
	a, b := t.oldVolume.Spec, t.newVolume.Spec
	overlap := func(a, b string) bool { return model.Within(a, b) || model.Within(b, a) }
	sameNodes := equality.Semantic.DeepEqual(a.NodeAffinity, b.NodeAffinity)
	switch {
	case a.CSI != nil && b.CSI != nil:
		return a.CSI.Driver == b.CSI.Driver && a.CSI.VolumeHandle == b.CSI.VolumeHandle
	case a.NFS != nil && b.NFS != nil:
		return a.NFS.Server == b.NFS.Server && overlap(a.NFS.Path, b.NFS.Path)
	case a.HostPath != nil && b.HostPath != nil:
		return sameNodes && overlap(a.HostPath.Path, b.HostPath.Path)
	case a.Local != nil && b.Local != nil:
		return sameNodes && overlap(a.Local.Path, b.Local.Path)
	}
	return false
}

func (t transfer) sharedStorage() *report.Report {
	return report.Stall(v1alpha1.ReasonDestinationNotEmpty,
		"Claim %s was to get PersistentVolume %s, which shares its storage with its present one, %s. Do not set that new volume's "+
			"reclaim policy to Delete. Declare a storageClassName that gives each claim a directory of its own.", t.name, t.newVolume.Name, t.oldVolume.Name)
}
