package kube

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Reader shows the objects of one namespace, and those of none. A kind is a pointer type, such as that of *corev1.Pod.
// The objects may be the reader's own.
type Reader interface {
	Kinds() []reflect.Type
	// List sorts by name.
	List(kind reflect.Type) []client.Object
	// Get returns nil for an object that does not exist.
	Get(kind reflect.Type, name string) client.Object
}

// Store is an API server. A write that it refuses fails the test, and each update has to change something.
type Store interface {
	Reader
	Create(client.Object)
	// Update and UpdateStatus return the object as it is afterwards.
	Update(object client.Object, change func(client.Object)) client.Object
	UpdateStatus(object client.Object, change func(client.Object)) client.Object
	Bind(pod *corev1.Pod, node string)
	Delete(client.Object, ...client.DeleteOption)
	// AsCollector writes as the garbage collector, whom admission may know by name.
	AsCollector() Store
}

func (c *Cluster) storeOf(kind reflect.Type) Store {
	if c.Aside != nil && c.Aside.tables[kind] != nil {
		return c.Aside
	}
	return c.store
}

// All returns the objects of a type, by name.
func All[T client.Object](c *Cluster) []T {
	kind := reflect.TypeFor[T]()
	objects := c.storeOf(kind).List(kind)
	all := make([]T, len(objects))
	for i, object := range objects {
		all[i] = object.(T)
	}
	return all
}

// Get returns nil for an object that does not exist.
func Get[T client.Object](c *Cluster, name string) (object T) {
	if kind := reflect.TypeFor[T](); name != "" {
		object, _ = c.storeOf(kind).Get(kind, name).(T)
	}
	return object
}

// Edit changes an object, and returns it as it is afterwards.
func Edit[T client.Object](c *Cluster, object T, change func(T)) T {
	return c.storeOf(reflect.TypeFor[T]()).Update(object, func(object client.Object) { change(object.(T)) }).(T)
}

// EditStatus is Edit for the status.
func EditStatus[T client.Object](c *Cluster, object T, change func(T)) T {
	return c.storeOf(reflect.TypeFor[T]()).UpdateStatus(object, func(object client.Object) { change(object.(T)) }).(T)
}

func (c *Cluster) create(object client.Object) { c.storeOf(reflect.TypeOf(object)).Create(object) }

func (c *Cluster) delete(object client.Object, options ...client.DeleteOption) {
	c.storeOf(reflect.TypeOf(object)).Delete(object, options...)
}

func (c *Cluster) dropFinalizer(object client.Object, finalizer string) {
	if slices.Contains(object.GetFinalizers(), finalizer) {
		c.storeOf(reflect.TypeOf(object)).Update(object, without(finalizer))
	}
}

func without(finalizer string) func(client.Object) {
	return func(object client.Object) {
		object.SetFinalizers(slices.DeleteFunc(slices.Clone(object.GetFinalizers()), func(name string) bool { return name == finalizer }))
	}
}

func (c *Cluster) pods() []*corev1.Pod { return All[*corev1.Pod](c) }

func (c *Cluster) claims() []*corev1.PersistentVolumeClaim {
	return All[*corev1.PersistentVolumeClaim](c)
}

func (c *Cluster) volumes() []*corev1.PersistentVolume { return All[*corev1.PersistentVolume](c) }

func (c *Cluster) claim(name string) *corev1.PersistentVolumeClaim {
	return Get[*corev1.PersistentVolumeClaim](c, name)
}

func (c *Cluster) volume(name string) *corev1.PersistentVolume {
	return Get[*corev1.PersistentVolume](c, name)
}
