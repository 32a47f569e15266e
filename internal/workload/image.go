package workload

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/kit/release"
	"stowage.dev/stowage/internal/report"
)

// Product is a server that Stowage runs.
type Product struct {
	// Name is that of its official image, without registry and publisher.
	Name string
	// Latest is the default image of a new workload. Unrecorded is that of one made by Stowage 0.1.0, which kept no
	// record, and so must never change.
	Latest, Unrecorded string
}

// annotations are those of a claim. They name the product, as etcd's claims have Vault's record too.
func (p Product) annotations() (image, version string) {
	return "stowage.dev/" + p.Name + "-default-image", "stowage.dev/" + p.Name + "-data-version"
}

// Recall completes a record that has no image, from the claims that hold the data. HasRun means that the workload is
// known not to be new.
func (p Product) Recall(record v1alpha1.ImageRecord, hasRun bool, claims []*corev1.PersistentVolumeClaim) v1alpha1.ImageRecord {
	if record.DefaultImage != "" {
		return record
	}
	image, version := p.annotations()
	for _, claim := range claims {
		record.DefaultImage = cmp.Or(record.DefaultImage, claim.Annotations[image])
		record.DataVersion = latest(record.DataVersion, claim.Annotations[version]).String()
	}
	if hasRun || len(claims) > 0 {
		record.DefaultImage = cmp.Or(record.DefaultImage, p.Unrecorded)
	}
	record.DefaultImage = cmp.Or(record.DefaultImage, p.Latest)
	return record
}

// DataVersion is the record's once some servers have been seen to write. A server that only stands by or replicates does
// not count, so an upgrade that fails at the first one can be taken back. It falls only where the user has allowed that.
func DataVersion(owner metav1.Object, recorded string, writers ...string) string {
	if seen := latest(writers...); mayDowngrade(owner, seen) {
		return seen.String()
	}
	return latest(append(writers, recorded)...).String()
}

func latest(versions ...string) (highest release.Version) {
	for _, text := range versions {
		if version := release.Parse(text); highest.Before(version) {
			highest = version
		}
	}
	return highest
}

func mayDowngrade(owner metav1.Object, to release.Version) bool {
	return to != release.Version{} && to == release.Parse(owner.GetAnnotations()[v1alpha1.AllowDowngradeAnnotation])
}

// Downgrade is the stall for a server whose version is below that of the data, and otherwise nil.
func (p Product) Downgrade(owner metav1.Object, data, server string) *report.Report {
	version := release.Parse(server)
	if version == (release.Version{}) || !version.Before(release.Parse(data)) || mayDowngrade(owner, version) {
		return nil
	}
	return report.Stall(v1alpha1.ReasonUnsupportedVersion, "The image has %s %s, which may not read what %s has written, so it is not rolled out. "+
		"Set spec.image to %[3]s or later. If you have a backup and want it anyway, set the annotation %s=%[2]s.",
		p.Name, version, release.Parse(data), v1alpha1.AllowDowngradeAnnotation)
}

// DowngradeByTag judges an image before it runs. Under another name than the product's, a tag may be anyone's numbering.
func (p Product) DowngradeByTag(owner metav1.Object, data, image string) *report.Report {
	name, version := release.OfImage(image)
	if strings.TrimSuffix(name, "-enterprise") != p.Name {
		return nil
	}
	return p.Downgrade(owner, data, version.String())
}

// Recorded is a workload as its record needs it.
type Recorded struct {
	Product
	Owner client.Object
	// DefaultImage and DataVersion are the record, in the owner's status.
	DefaultImage, DataVersion *string
	// HasRun means that the status shows an earlier pass.
	HasRun bool
	// Claims hold the data. They are the observed ones, so that a later write of this pass starts from what is stored.
	Claims []*corev1.PersistentVolumeClaim
	// Writers are the versions of the servers that take writes.
	Writers []string
}

// KeepRecord puts the record in the status, before any pod is made from it, and then on the claims.
func (d Draft) KeepRecord(w Recorded) error {
	before := v1alpha1.ImageRecord{DefaultImage: *w.DefaultImage, DataVersion: *w.DataVersion}
	// One with an owner goes with that, and so is no new workload's.
	claims := pick.Where(w.Claims, func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.DeletionTimestamp == nil && (before.DefaultImage != "" || !slices.ContainsFunc(claim.OwnerReferences, isWorkload))
	})
	record := w.Recall(before, w.HasRun, claims)
	if record.DataVersion = DataVersion(w.Owner, record.DataVersion, w.Writers...); record != before {
		if err := d.edit(updateStatus, w.Owner, func() { *w.DefaultImage, *w.DataVersion = record.DefaultImage, record.DataVersion }); err != nil {
			return err
		}
	}
	image, version := w.annotations()
	var errs []error
	for _, claim := range claims {
		errs = append(errs, d.edit(patch, claim, func() {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, image, record.DefaultImage)
			if record.DataVersion != "" {
				metav1.SetMetaDataAnnotation(&claim.ObjectMeta, version, record.DataVersion)
			}
		}))
	}
	return errors.Join(errs...)
}

func isWorkload(owner metav1.OwnerReference) bool {
	return owner.APIVersion == v1alpha1.GroupVersion.String()
}
