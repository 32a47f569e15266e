package step

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
)

const (
	// BindingPoll paces the waits for a volume, as those are not watched.
	BindingPoll = 200 * time.Millisecond
	// ProgressPoll paces the waits for a pod that is at work.
	ProgressPoll = time.Second
	// atOnce follows a write that may raise no event which the controller sees.
	atOnce = time.Millisecond
)

// Verb is the one thing that a change does next.
type Verb string

const (
	// Wait does nothing.
	Wait Verb = "Wait"
	// Record writes Status.
	Record Verb = "Record"
	// Probe dry-runs the Requests, the creation of Objects, the deletion of Deletes and, if there is a Pod, its hold, eviction and replacement.
	Probe Verb = "Probe"
	// Survey has the controller read MoveState.Survey for the node Token, and decide again.
	Survey Verb = "Survey"
	// Request asks the claims in Requests for their sizes.
	Request Verb = "Request"
	// Nudge annotates Pod with Token, so that its kubelet grows filesystems now and not at its next sync, a minute away.
	Nudge Verb = "Nudge"
	// Hold puts the finalizer on Pod.
	Hold Verb = "Hold"
	// Evict evicts Pod.
	Evict Verb = "Evict"
	// Wake writes Status, and makes the resizer retry the claims in Requests ahead of its back-off.
	Wake Verb = "Wake"
	// Order sends Token over the mover's channel, which begins its final pass.
	Order Verb = "Order"
	// Create creates Object.
	Create Verb = "Create"
	// Patch turns the very version Base into Object.
	Patch Verb = "Patch"
	// Delete deletes the very version Object, with Grace if it is a pod.
	Delete Verb = "Delete"
)

// Object is anything that the API server stores.
type Object interface {
	metav1.Object
	runtime.Object
}

// Action is a change's next step. The zero value means that there is nothing to do, not even to wait.
type Action struct {
	Verb     Verb
	Status   v1alpha1.VolumeChangeStatus
	Requests []model.SizeRequest
	Pod      *corev1.Pod
	// Companions are to stop together with Pod.
	Companions       []*corev1.Pod
	Token            string
	Object, Base     Object
	Objects, Deletes []Object
	Grace            time.Duration
	// RecheckAfter is when the action may change with no object changing. Zero means never.
	RecheckAfter time.Duration
}

// Due reports whether there is something to do, or to wait for.
func (a Action) Due() bool { return a.Verb != "" }

// Recheck has the change looked at again after a delay, at the latest.
func (a Action) Recheck(delay time.Duration) Action {
	a.RecheckAfter = model.Sooner(a.RecheckAfter, delay)
	return a
}

// Phase is one part of a step. It has no action once its work is done, or if its check passes.
type Phase func() Action

// First returns the action of the first phase that has one.
func First(phases ...Phase) Action {
	for _, phase := range phases {
		if action := phase(); action.Due() {
			return action
		}
	}
	return Action{}
}

// All makes one phase of several.
func All(phases ...Phase) Phase { return func() Action { return First(phases...) } }

// Waiting waits for an event, or for a delay unless that is zero.
func Waiting(delay time.Duration) Action { return Action{Verb: Wait, RecheckAfter: delay} }

func Creating(object Object) Action {
	return Action{Verb: Create, Object: object, RecheckAfter: atOnce}
}

func Deleting(object Object) Action {
	return Action{Verb: Delete, Object: object, RecheckAfter: atOnce}
}

func Patching[T Object](base T, edit func(T)) Action {
	edited := base.DeepCopyObject().(T)
	edit(edited)
	return Action{Verb: Patch, Base: base, Object: edited, RecheckAfter: atOnce}
}

func WithoutFinalizer[T Object](object T, finalizer string) Action {
	return Patching(object, func(object T) {
		object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), func(name string) bool { return name == finalizer }))
	})
}
