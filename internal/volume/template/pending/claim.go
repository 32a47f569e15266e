package pending

import (
	"cmp"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/untrusted"
	"stowage.dev/stowage/internal/volume/model"
)

// A claim's own manifest gets a pending edit in the same way as a template. It counts until the original spelling of its size is back.

type claimRecord struct {
	Version int `json:"version"`
	// Original is the claim's size before it was respelled, letter for letter.
	Original string `json:"original"`
	// Spec has only the size, the class and the access modes.
	Spec corev1.PersistentVolumeClaimSpec `json:"spec"`
}

// Claim returns the size, class and access modes that a claim's owner has asked for. It is nil if no edit is pending.
func Claim(claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, error) {
	recorded, err := standingOf(claim)
	if recorded == nil {
		return nil, err
	}
	return &corev1.PersistentVolumeClaim{Spec: recorded.Spec}, nil
}

// Manifest is what a claim's manifest is known to say: its pending edit, or else the claim itself. That has no size if Stowage has asked for it.
func Manifest(claim *corev1.PersistentVolumeClaim) (asked *corev1.PersistentVolumeClaim, edited bool, _ error) {
	if edit, err := Claim(claim); edit != nil || err != nil {
		return edit, true, err
	}
	asked = new(changeable(claim))
	if claim.Annotations[v1alpha1.RequestedAnnotation] == spelling(*claim) {
		asked.Spec.Resources.Requests = nil
	}
	return asked, false, nil
}

// RecordManifest gives the successor of a claim a pending edit, where it differs from that claim's Manifest.
func RecordManifest(successor, asked *corev1.PersistentVolumeClaim) error {
	updated := successor.DeepCopy()
	if updated.Spec.AccessModes, updated.Spec.StorageClassName = asked.Spec.AccessModes, asked.Spec.StorageClassName; asked.Spec.Resources.Requests != nil {
		updated.Spec.Resources = withSize(*updated, size(*asked)).Spec.Resources
	}
	err := RecordClaim(successor, updated, false)
	if err == nil {
		*successor = *updated
	}
	return err
}

// Resize sets a claim's request. Under a pending edit that is respelled, so that no manifest can match it and pass the webhook by.
func Resize(claim *corev1.PersistentVolumeClaim, request resource.Quantity) {
	recorded, _ := standingOf(claim)
	if other, ok := respell(request); ok && recorded != nil {
		recorded.Original, request = request.String(), other
		text, _ := json.Marshal(recorded) // It was just read from JSON.
		claim.Annotations[v1alpha1.PendingEditAnnotation] = string(text)
	}
	claim.Spec.Resources.Requests[corev1.ResourceStorage] = request
}

func standingOf(claim *corev1.PersistentVolumeClaim) (*claimRecord, error) {
	text, ok := claim.Annotations[v1alpha1.PendingEditAnnotation]
	if !ok {
		return nil, nil
	}
	var recorded claimRecord
	switch err := untrusted.Unmarshal[untrusted.Claim]([]byte(text), &recorded); {
	case err != nil:
		return nil, err
	case recorded.Version != plainVersion:
		return nil, fmt.Errorf("format version %d is unknown to this release", recorded.Version)
	case recorded.Original == spelling(*claim):
		return nil, nil
	}
	if err := checkClaim(changeable(claim), corev1.PersistentVolumeClaim{Spec: recorded.Spec}); err != nil {
		return nil, err
	}
	return &recorded, nil
}

// changeable is the part of a claim that a pending edit covers.
func changeable(claim *corev1.PersistentVolumeClaim) corev1.PersistentVolumeClaim {
	part := corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{AccessModes: claim.Spec.AccessModes, StorageClassName: claim.Spec.StorageClassName}}
	return withSize(part, size(*claim))
}

func checkClaim(stored, asked corev1.PersistentVolumeClaim) error {
	if bytes := asked.Spec.Resources.Requests.Storage().AsApproximateFloat64(); bytes < minSize || bytes > maxSize {
		return fmt.Errorf("it asks for the size %s. Give one from 1Mi to 1Ei, such as 20Gi", spelling(asked))
	}
	if err := model.CheckReplaceable(&stored.Spec, &asked.Spec); err != nil {
		return fmt.Errorf("it %w", err)
	}
	return nil
}

// RecordClaim turns an update of a bound claim that Kubernetes would refuse into one that it accepts, and notes what was asked for. A larger size is left
// to Kubernetes if the claim may grow in place. It returns the error that tells the owner why the update can never be carried out.
func RecordClaim(stored, updated *corev1.PersistentVolumeClaim, growsInPlace bool) error {
	if !ptr.Equal(stored.Spec.VolumeMode, updated.Spec.VolumeMode) {
		return fmt.Errorf("it %w", model.CheckReplaceable(&stored.Spec, &updated.Spec))
	}
	if stored.Spec.StorageClassName == nil && ptr.Equal(updated.Spec.StorageClassName, model.ClassOf(stored)) {
		stored = stored.DeepCopy()
		stored.Spec.StorageClassName = model.ClassOf(stored) // Kubernetes lets the field take the value of the old annotation.
	}
	// A manifest that names no class leaves the claim in its own.
	updated.Spec.StorageClassName = cmp.Or(updated.Spec.StorageClassName, stored.Spec.StorageClassName)
	was, asked := changeable(stored), changeable(updated)
	earlier, _ := standingOf(stored) // An unreadable pending edit is replaced by this one.
	if earlier != nil {
		asked = carryOver(was, corev1.PersistentVolumeClaim{Spec: earlier.Spec}, asked)
	}
	wanted := size(asked)
	// Kubernetes itself takes back a request that its driver has not met.
	resizes := wanted.Equal(size(was)) || (growsInPlace && wanted.Cmp(*stored.Status.Capacity.Storage()) > 0)
	if resizes && same(was, withSize(asked, size(was))) {
		delete(updated.Annotations, v1alpha1.PendingEditAnnotation)
		updated.Spec.Resources = withSize(*updated, wanted).Spec.Resources
		return nil
	}
	if err := checkClaim(was, asked); err != nil {
		return err
	}
	recorded, marked := claimRecord{Version: plainVersion, Original: spelling(was), Spec: asked.Spec}, size(was)
	if earlier != nil {
		recorded.Original = earlier.Original
	} else if other, ok := respell(marked); ok {
		marked = other
	} else {
		return fmt.Errorf("its size %s cannot be written in another notation, which Stowage needs to mark the edit as pending. Declare it in the VolumePolicy instead", spelling(was))
	}
	text, err := json.Marshal(recorded)
	metav1.SetMetaDataAnnotation(&updated.ObjectMeta, v1alpha1.PendingEditAnnotation, string(text))
	spec := &updated.Spec
	spec.AccessModes, spec.StorageClassName, spec.Resources = was.Spec.AccessModes, was.Spec.StorageClassName, withSize(*updated, marked).Spec.Resources
	return err
}
