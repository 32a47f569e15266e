package workload

import (
	"context"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// write is one request to the API server, as data.
type write struct {
	verb verb
	// before is what a patch starts from.
	object, before client.Object
}

type verb int

const (
	create verb = iota
	update
	updateStatus
	patch
	remove
	// markPod patches a pod's metadata, whatever else has changed in it.
	markPod
	dryRun
)

// needsLiveSpec does not hold for a dry run, or for a pod's marks, which follow from what its server has just said.
func (w write) needsLiveSpec() bool { return w.verb != markPod && w.verb != dryRun }

// edited is the write for what a function changes in an object. The object is left as it was.
func edited(verb verb, object client.Object, edit func()) (w write, changed bool) {
	w = write{verb: verb, before: clone(object)}
	edit()
	w.object = clone(object)
	assign(object, w.before)
	return w, !equality.Semantic.DeepEqual(w.before, w.object)
}

func clone(object client.Object) client.Object { return object.DeepCopyObject().(client.Object) }

func assign(to, from client.Object) {
	reflect.ValueOf(to).Elem().Set(reflect.ValueOf(clone(from)).Elem())
}

// Write sends a part's writes, for a step that makes an object.
func (o Operator) Write(ctx context.Context, view View, part Part) error {
	_, err := o.writePart(ctx, view, part, true)
	return err
}

// writePart asks a part and sends its writes, until it has no more. Unless the spec is live, it sends none that need that.
func (o Operator) writePart(ctx context.Context, view View, part Part, live bool) (withheld bool, err error) {
	for draft := newDraft(view); ; {
		*draft.writes = nil
		if err := part(ctx, draft); !draft.Pending() {
			return false, err
		}
		if !live && slices.ContainsFunc(*draft.writes, write.needsLiveSpec) {
			return true, nil
		}
		for _, w := range *draft.writes {
			err := o.send(ctx, w)
			if draft.answers[nameOf(w.object)] = (answer{w.object, err}); err != nil {
				break // The later writes were decided without knowing of this.
			}
		}
	}
}

// send leaves in the write's object what the API server has stored.
func (o Operator) send(ctx context.Context, w write) error {
	switch w.verb {
	case create:
		return o.Client.Create(ctx, w.object)
	case update:
		return o.Client.Update(ctx, w.object)
	case updateStatus:
		return o.Client.Status().Update(ctx, w.object)
	case patch:
		return client.IgnoreNotFound(o.Client.Patch(ctx, w.object, client.MergeFromWithOptions(w.before, client.MergeFromWithOptimisticLock{})))
	case remove:
		return client.IgnoreNotFound(o.Delete(ctx, w.object))
	case markPod:
		// With the UID in the patch, a later pod of the same name refuses it.
		w.before.SetUID("")
		err := o.Client.Patch(ctx, w.object, client.MergeFrom(w.before))
		if cause, invalid := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid); invalid && cause.Field == "metadata.uid" {
			return nil
		}
		return client.IgnoreNotFound(err)
	default:
		return client.IgnoreAlreadyExists(o.Client.Create(ctx, w.object, client.DryRunAll))
	}
}
