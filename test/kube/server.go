package kube

import (
	"context"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/test/must"
)

// Server is a store on a real API server that has no controllers of its own.
type Server struct {
	// Reader is Live, or something as fresh that costs less.
	Reader
	Context context.Context
	// Collector is the garbage collector's client, and Client that of all other parts.
	Client, Collector client.Client
	// Check gets the result of each write.
	Check func(error)
}

// Create leaves the reply in the object.
func (s Server) Create(object client.Object) { s.Check(s.Client.Create(s.Context, object)) }

// Update changes a copy.
func (s Server) Update(object client.Object, change func(client.Object)) client.Object {
	return s.update(object, change, func(changed client.Object) error { return s.Client.Update(s.Context, changed) })
}

// UpdateStatus changes a copy.
func (s Server) UpdateStatus(object client.Object, change func(client.Object)) client.Object {
	return s.update(object, change, func(changed client.Object) error { return s.Client.Status().Update(s.Context, changed) })
}

// update tries again after a conflict with a controller that runs by itself.
func (s Server) update(object client.Object, change func(client.Object), write func(client.Object) error) client.Object {
	changed := object.DeepCopyObject().(client.Object)
	change(changed)
	err := write(changed)
	for try := 0; apierrors.IsConflict(err) && try < 20; try++ {
		changed = blank(reflect.TypeOf(object))
		if err = s.Client.Get(s.Context, client.ObjectKeyFromObject(object), changed); err == nil {
			change(changed)
			err = write(changed)
		}
	}
	s.Check(err)
	return changed
}

// Bind gives a pod its node.
func (s Server) Bind(pod *corev1.Pod, node string) {
	binding := &corev1.Binding{Target: corev1.ObjectReference{Name: node}}
	binding.Namespace, binding.Name = pod.Namespace, pod.Name
	s.Check(s.Client.SubResource("binding").Create(s.Context, pod.DeepCopy(), binding))
}

// Delete leaves the object as it is.
func (s Server) Delete(object client.Object, options ...client.DeleteOption) {
	s.Check(s.Client.Delete(s.Context, object.DeepCopyObject().(client.Object), options...))
}

// AsCollector writes through the collector's client.
func (s Server) AsCollector() Store {
	s.Client = s.Collector
	return s
}

func blank(kind reflect.Type) client.Object {
	return reflect.New(kind.Elem()).Interface().(client.Object)
}

// Live asks the API server each time.
func Live(ctx context.Context, admin client.Client, namespace string, check func(error)) Reader {
	return live{ctx, client.NewNamespacedClient(admin, namespace), check}
}

type live struct {
	context context.Context
	client  client.Client
	check   func(error)
}

// Kinds are only those of a set, as each costs the garbage collector a request.
func (live) Kinds() []reflect.Type {
	return []reflect.Type{reflect.TypeFor[*appsv1.StatefulSet](), reflect.TypeFor[*corev1.Pod](), reflect.TypeFor[*corev1.PersistentVolumeClaim]()}
}

func (l live) List(kind reflect.Type) []client.Object {
	name := must.Get(l.client.GroupVersionKindFor(blank(kind)))
	name.Kind += "List"
	list := must.Get(l.client.Scheme().New(name)).(client.ObjectList)
	l.check(l.client.List(l.context, list))
	var objects []client.Object
	must.Do(meta.EachListItem(list, func(item runtime.Object) error {
		objects = append(objects, item.(client.Object))
		return nil
	}))
	slices.SortFunc(objects, byName)
	return objects
}

func (l live) Get(kind reflect.Type, name string) client.Object {
	object := blank(kind)
	if err := l.client.Get(l.context, client.ObjectKey{Name: name}, object); err != nil {
		l.check(client.IgnoreNotFound(err))
		return nil
	}
	return object
}
