package kube

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Table is the variable in which a Memory keeps one kind. A test may read it, and write to it behind the API server's back.
type Table struct {
	kind   reflect.Type
	list   func() []client.Object
	get    func(name string) client.Object
	put    func(client.Object)
	remove func(name string)
}

// ByName keeps objects in a map.
func ByName[T client.Object](objects *map[string]T) *Table {
	return inMap(objects, func(name string) string { return name })
}

// ByOrdinal keeps the pods of one set in a map.
func ByOrdinal(pods *map[int]*corev1.Pod) *Table {
	return inMap(pods, func(name string) int { _, ordinal := splitOrdinal(name); return ordinal })
}

func inMap[K comparable, T client.Object](objects *map[K]T, key func(name string) K) *Table {
	if *objects == nil {
		*objects = map[K]T{}
	}
	return &Table{
		kind: reflect.TypeFor[T](),
		list: func() []client.Object {
			all := make([]client.Object, 0, len(*objects))
			for _, object := range *objects {
				all = append(all, object)
			}
			slices.SortFunc(all, byName)
			return all
		},
		get: func(name string) client.Object {
			if object, found := (*objects)[key(name)]; found {
				return object
			}
			return nil
		},
		put:    func(object client.Object) { (*objects)[key(object.GetName())] = object.(T) },
		remove: func(name string) { delete(*objects, key(name)) },
	}
}

func byName(a, b client.Object) int { return strings.Compare(a.GetName(), b.GetName()) }

// Single keeps the one object of its kind in a variable, which is nil while there is none.
func Single[T interface {
	comparable
	client.Object
}](object *T) *Table {
	var none T
	return &Table{
		kind: reflect.TypeFor[T](),
		list: func() []client.Object {
			if *object == none {
				return nil
			}
			return []client.Object{*object}
		},
		get: func(name string) client.Object {
			if *object == none || (*object).GetName() != name {
				return nil
			}
			return *object
		},
		put:    func(stored client.Object) { *object = stored.(T) },
		remove: func(string) { *object = none },
	}
}
