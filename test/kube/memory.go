package kube

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Memory is a store with the API server's rules for UIDs, resource versions, finalizers and graceful deletion. It has no
// defaults and no validation. For speed it changes objects in place, and keeps them in the test's own variables.
type Memory struct {
	// Serial numbers the UIDs, and Version the writes.
	Serial, Version int

	now    func() time.Time
	refuse func(error)
	kinds  []reflect.Type
	tables map[reflect.Type]*Table
}

// NewMemory has no objects of a kind that it has no table for. A write that breaks a rule goes to refuse, which ends the test.
func NewMemory(now func() time.Time, refuse func(error), tables ...*Table) *Memory {
	m := &Memory{now: now, refuse: refuse, tables: make(map[reflect.Type]*Table, len(tables))}
	for _, table := range tables {
		m.kinds, m.tables[table.kind] = append(m.kinds, table.kind), table
	}
	return m
}

// Kinds are those of the tables.
func (m *Memory) Kinds() []reflect.Type { return m.kinds }

// List returns the objects themselves.
func (m *Memory) List(kind reflect.Type) []client.Object {
	if table := m.tables[kind]; table != nil {
		return table.list()
	}
	return nil
}

// Get returns the object itself.
func (m *Memory) Get(kind reflect.Type, name string) client.Object {
	if table := m.tables[kind]; table != nil {
		return table.get(name)
	}
	return nil
}

// Create keeps the object itself. It drops the status of a pod, claim or volume, and protects the last two.
func (m *Memory) Create(object client.Object) {
	table := m.tables[reflect.TypeOf(object)]
	if table.get(object.GetName()) != nil {
		m.refuse(fmt.Errorf("%T %s exists", object, object.GetName()))
	}
	m.Serial++
	object.SetUID(types.UID(fmt.Sprintf("%08d", m.Serial)))
	object.SetCreationTimestamp(metav1.NewTime(m.now()))
	switch object := object.(type) {
	case *corev1.Pod:
		object.Status = corev1.PodStatus{Phase: corev1.PodPending}
	case *corev1.PersistentVolumeClaim:
		object.Finalizers, object.Status = append(object.Finalizers, claimProtection), corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}
	case *corev1.PersistentVolume:
		object.Finalizers, object.Status = append(object.Finalizers, volumeProtection), corev1.PersistentVolumeStatus{Phase: corev1.VolumePending}
	}
	table.put(object)
	m.wrote(object)
}

// Put replaces an object by an edited copy, which has to be of its latest version.
func (m *Memory) Put(object client.Object) {
	table := m.tables[reflect.TypeOf(object)]
	old := table.get(object.GetName())
	if old == nil || old.GetUID() != object.GetUID() || old.GetResourceVersion() != object.GetResourceVersion() {
		m.refuse(fmt.Errorf("%T %s has changed since it was read", object, object.GetName()))
		return
	}
	m.checkFinalizers(object, old.GetFinalizers())
	table.put(object)
	m.wrote(object)
}

// Update changes the object itself.
func (m *Memory) Update(object client.Object, change func(client.Object)) client.Object {
	had := slices.Clone(object.GetFinalizers())
	change(object)
	m.checkFinalizers(object, had)
	m.wrote(object)
	return object
}

// UpdateStatus is Update.
func (m *Memory) UpdateStatus(object client.Object, change func(client.Object)) client.Object {
	return m.Update(object, change)
}

// Bind gives a pod its node.
func (m *Memory) Bind(pod *corev1.Pod, node string) {
	pod.Spec.NodeName = node
	m.wrote(pod)
}

// Delete heeds a grace period and a propagation policy. A second delete counts only if it asks for a shorter grace period.
func (m *Memory) Delete(object client.Object, options ...client.DeleteOption) {
	asked := new(client.DeleteOptions).ApplyOptions(options)
	var grace int64
	if pod, isPod := object.(*corev1.Pod); isPod && pod.Spec.NodeName != "" && !Ended(pod) {
		grace = ptr.Deref(asked.GracePeriodSeconds, ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
	}
	end := m.now().Add(time.Duration(grace) * time.Second)
	if was := object.GetDeletionTimestamp(); was != nil {
		had := ptr.Deref(object.GetDeletionGracePeriodSeconds(), 0)
		if grace = ptr.Deref(asked.GracePeriodSeconds, had); grace >= had {
			return
		}
		if end = was.Add(time.Duration(grace-had) * time.Second); end.Before(m.now()) {
			end, grace = m.now(), min(grace, 1)
		}
	}
	switch ptr.Deref(asked.PropagationPolicy, "") {
	case metav1.DeletePropagationOrphan:
		object.SetFinalizers(append(object.GetFinalizers(), metav1.FinalizerOrphanDependents))
	case metav1.DeletePropagationForeground:
		object.SetFinalizers(append(object.GetFinalizers(), metav1.FinalizerDeleteDependents))
	}
	object.SetDeletionTimestamp(new(metav1.NewTime(end)))
	object.SetDeletionGracePeriodSeconds(&grace)
	m.wrote(object)
}

// AsCollector is the same store, as there is no admission.
func (m *Memory) AsCollector() Store { return m }

func (m *Memory) checkFinalizers(object client.Object, had []string) {
	if object.GetDeletionTimestamp() != nil && slices.ContainsFunc(object.GetFinalizers(), func(name string) bool { return !slices.Contains(had, name) }) {
		m.refuse(fmt.Errorf("%T %s takes no new finalizer as it is being deleted", object, object.GetName()))
	}
}

// wrote also removes a deleted object that nothing keeps any more.
func (m *Memory) wrote(object client.Object) {
	m.Version++
	object.SetResourceVersion(strconv.Itoa(m.Version))
	if object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 && ptr.Deref(object.GetDeletionGracePeriodSeconds(), 0) == 0 {
		m.tables[reflect.TypeOf(object)].remove(object.GetName())
	}
}
