package fault

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/test/kube"
)

// Reader shows the played Kubernetes what the mirror has at present.
func (m *Mirror) Reader(namespace string) kube.Reader { return reader{m, namespace} }

type reader struct {
	*Mirror
	namespace string
}

func (r reader) Kinds() []reflect.Type {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.SortedFunc(maps.Keys(r.present), func(a, b reflect.Type) int { return cmp.Compare(a.String(), b.String()) })
}

func (r reader) List(kind reflect.Type) []client.Object {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.present.sorted(kind)
}

func (r reader) Get(kind reflect.Type, name string) client.Object {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return cmp.Or(r.present[kind][client.ObjectKey{Namespace: r.namespace, Name: name}], r.present[kind][client.ObjectKey{Name: name}])
}
