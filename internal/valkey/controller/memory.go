package controller

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/valkey/plan"
)

// memory is what one pass leaves the next. It only paces them, so losing it is harmless.
type memory struct {
	asked map[string]time.Time
	syncs plan.Syncs
	// refusals has the answer of each pod whose agent seems to have exited for good.
	refusals map[types.UID]refusal
}

type refusal struct {
	err error
	at  time.Time
}

// noteRefusal keeps a pod's first, so that it expires.
func (m *memory) noteRefusal(pod types.UID, r refusal) {
	if m.refusals == nil {
		m.refusals = map[types.UID]refusal{}
	}
	if _, known := m.refusals[pod]; !known {
		m.refusals[pod] = r
	}
}

// ask notes that a server was told to take over.
func (m *memory) ask(id string, now time.Time) {
	if m.asked == nil {
		m.asked = map[string]time.Time{}
	}
	maps.DeleteFunc(m.asked, func(_ string, at time.Time) bool { return now.Sub(at) > time.Minute })
	m.asked[id] = now
}
