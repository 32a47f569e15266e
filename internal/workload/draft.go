package workload

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
)

// Part lists in a Draft what some of a workload's objects lack. Once the loop has sent those writes, it asks the part
// again, and the Draft's methods return what the API server answered. No object is written twice, so that ends.
type Part func(context.Context, Draft) error

// Draft collects the writes of one Part, and sends none. Copies share them, so a part may set another Owner on one.
type Draft struct {
	View
	writes  *[]write
	answers map[objectName]answer
}

type objectName struct{ kind, name string }

func nameOf(object client.Object) objectName { return objectName{kindOf(object), object.GetName()} }

// answer is the API server's to a write.
type answer struct {
	stored client.Object
	err    error
}

func newDraft(view View) Draft {
	return Draft{View: view, writes: new([]write), answers: map[objectName]answer{}}
}

// Pending reports whether there are writes that may yet fail. Until there are none, a part must not note their results.
func (d Draft) Pending() bool { return len(*d.writes) > 0 }

// add lists a write that changes something. If that has been sent, it gives the object and the error of the answer.
func (d Draft) add(w write, changes bool, object client.Object) error {
	answer, sent := d.answers[nameOf(w.object)]
	if sent && answer.err == nil {
		assign(object, answer.stored)
	} else if !sent && changes {
		*d.writes = append(*d.writes, w)
	}
	return answer.err
}

// Read sees the part's own writes, which the cache has yet to.
func (d Draft) Read(ctx context.Context, name string, object client.Object) (bool, error) {
	wanted := objectName{kindOf(object), name}
	if answer, sent := d.answers[wanted]; sent && answer.err == nil {
		assign(object, answer.stored)
	} else if at := slices.IndexFunc(*d.writes, func(w write) bool { return nameOf(w.object) == wanted }); at >= 0 {
		assign(object, (*d.writes)[at].object)
	} else {
		return d.View.Read(ctx, name, object)
	}
	return true, nil
}

// Keep reads an object into an empty one, has a function bring it up to date, and lists a write if that changed anything.
func (d Draft) Keep(ctx context.Context, name string, object client.Object, edit func() error) error {
	exists, err := d.Read(ctx, name, object)
	if err != nil {
		return err
	}
	before := clone(object)
	object.SetNamespace(d.Namespace)
	object.SetName(name)
	if err := d.Adopt(object, exists); err != nil {
		return err
	}
	object.SetLabels(Merged(object.GetLabels(), d.Labels))
	if err := edit(); err != nil {
		return err
	}
	w := write{verb: create, object: clone(object)}
	if exists {
		w.verb = update
	}
	return d.add(w, !equality.Semantic.DeepEqual(before, object), object)
}

// Update lists what a function changes in an object that was observed. The object changes once that is stored.
func (d Draft) Update(object client.Object, edit func()) error { return d.edit(update, object, edit) }

func (d Draft) edit(verb verb, object client.Object, edit func()) error {
	w, changed := edited(verb, object, edit)
	return d.add(w, changed, object)
}

// Discard lists the deletion of an object, if it is the owner's.
func (d Draft) Discard(ctx context.Context, name string, object client.Object) error {
	for _, reader := range []client.Reader{d.Cache, d.Live} {
		if err := reader.Get(ctx, d.Key(name), object); err != nil {
			return client.IgnoreNotFound(err)
		}
		if controller := metav1.GetControllerOf(object); controller == nil || controller.UID != d.Owner.UID || object.GetDeletionTimestamp() != nil {
			return nil
		}
	}
	return d.add(write{verb: remove, object: clone(object)}, true, object)
}

// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;create;update

// KeepService takes a function of a manifest, which gets the workload's name.
func (d Draft) KeepService(ctx context.Context, name string, declare func(*corev1.Service, string)) error {
	var service corev1.Service
	return d.Keep(ctx, name, &service, func() error { declare(&service, d.Owner.Name); return nil })
}

// KeepPolicy returns the workload's VolumePolicy as it is stored, and until then the observed one.
func (d Draft) KeepPolicy(ctx context.Context, observed *v1alpha1.VolumePolicy, declare func(*v1alpha1.VolumePolicySpec)) (*v1alpha1.VolumePolicy, error) {
	var policy v1alpha1.VolumePolicy
	if err := d.Keep(ctx, d.Owner.Name, &policy, func() error { declare(&policy.Spec); return nil }); err != nil || d.Pending() {
		return observed, err
	}
	return &policy, nil
}

// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=patch

// KeepClaim gives a claim its volume's metadata, and has it deleted with the workload or not.
func (d Draft) KeepClaim(claim *corev1.PersistentVolumeClaim, storage *v1alpha1.Storage) error {
	return d.edit(patch, claim, func() { declareClaim(claim, storage, d.Owner) })
}

// LabelClaim makes a claim that a pod uses visible to its workload. One that was made by hand has no labels.
func (d Draft) LabelClaim(ctx context.Context, name string) error {
	var claim corev1.PersistentVolumeClaim
	if err := d.Live.Get(ctx, d.Key(name), &claim); err != nil {
		return client.IgnoreNotFound(err)
	}
	return d.edit(patch, &claim, func() { claim.Labels = Merged(claim.Labels, d.Labels) })
}

// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update

// UserSecret reads a Secret that the user has to provide.
func (d Draft) UserSecret(ctx context.Context, name, field string) (*corev1.Secret, error) {
	var secret corev1.Secret
	exists, err := d.Read(ctx, name, &secret)
	if err == nil && !exists {
		err = Stall(v1alpha1.ReasonInvalidSecret, "Secret %s does not exist. Create it, or correct %s.", name, field)
	}
	return &secret, err
}
