package recreate

import (
	"fmt"
	"maps"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// callOffMemory is how long a recreate that was called off counts towards a repeat.
const callOffMemory = time.Hour

// calledOff says why the next step gives the recreate up, or is empty if it does not.
func (w state) calledOff(next verb) string {
	switch {
	case next != forget && next != unmarkSet:
		return ""
	case w.live == nil && w.journal.Step != stepPreparing, w.live != nil && w.live.UID != w.journal.Set.UID:
		return "" // It got past its delete.
	case !w.standing():
		return "someone else has deleted it"
	default:
		return w.objection()
	}
}

// objection says why the old set, which still stands, must not be deleted. It is empty if nothing speaks against that.
func (w state) objection() string {
	record := w.journal.Policy
	switch {
	case w.journal.Final && !w.finalIsDue:
		return "a VolumePolicy targets it again, or an uninstall of Stowage has stopped waiting for it"
	case w.journal.Final:
	case w.draining:
		return "Stowage is being uninstalled"
	case w.policy == nil, w.policy.DeletionTimestamp != nil:
		return "VolumePolicy " + record.Name + " has been deleted"
	case w.policy.Generation != record.Generation:
		return "VolumePolicy " + record.Name + " was edited"
	case !statefulset.Targets(w.policy, w.live):
		return "VolumePolicy " + record.Name + " no longer targets it"
	case w.losesData:
		return "a pod would not find its data on the new claim templates"
	}
	if old := w.journal.Set; !untouched(w.live, old) {
		return editor(w.live, old) + " edited its " + editedPart(w.live, old)
	}
	if until := statefulset.Unsettled(statefulset.Set{StatefulSet: w.live, Pods: w.pods, Claims: w.claims}); until != "" {
		return "it has to wait until " + until
	}
	return ""
}

// editor names a field manager that has written since the journal. One that only removes fields leaves no trace.
func editor(set, old *appsv1.StatefulSet) string {
	for _, entry := range set.ManagedFields {
		i := sameOwner(old.ManagedFields, entry)
		if entry.Manager != model.FieldManager && entry.Subresource != "status" && (i < 0 || old.ManagedFields[i].Time.Before(entry.Time)) {
			return fmt.Sprintf("%q", entry.Manager)
		}
	}
	return "someone"
}

// CallOffs remembers the recreates that were called off, as their journals go. A new leader counts afresh, and a nil one
// remembers nothing.
type CallOffs struct {
	mutex sync.Mutex
	bySet map[types.UID]callOff
}

type callOff struct {
	// journal is the UID of the Secret.
	journal  types.UID
	cause    string
	time     time.Time
	repeated bool
}

// note reports whether this is news. Undoing a recreate takes several steps, each with the same cause.
func (c *CallOffs) note(set, journal types.UID, cause string, now time.Time) bool {
	if c == nil {
		return true
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.bySet == nil {
		c.bySet = map[types.UID]callOff{}
	}
	maps.DeleteFunc(c.bySet, func(_ types.UID, last callOff) bool { return now.Sub(last.time) > callOffMemory })
	last, known := c.bySet[set]
	if known && last.journal == journal {
		return false
	}
	c.bySet[set] = callOff{journal: journal, cause: cause, time: now, repeated: known}
	return true
}

// Repeated describes a set whose recreate has been called off more than once of late, or is nil.
func (c *CallOffs) Repeated(set *appsv1.StatefulSet, now time.Time) *report.Report {
	if c == nil {
		return nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	last := c.bySet[set.UID]
	if !last.repeated || now.Sub(last.time) > callOffMemory {
		return nil
	}
	return &report.Report{Reason: v1alpha1.ReasonRecreateCalledOff, Message: fmt.Sprintf(
		"The recreate of StatefulSet %s keeps being called off, most recently because %s. Stowage keeps trying. "+
			"Suspend whatever edits the StatefulSet or restarts its pods for a few minutes, or %s.", set.Name, last.cause, (&Journal{Set: set}).wayOut())}
}
