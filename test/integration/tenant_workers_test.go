package integration

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// The manager's pass over the tenant's change hangs in the middle of counting the pods that are down.
func TestTenantsSlowEvictionHoldsUpNoOther(t *testing.T) {
	s := newTenancy(t)
	change := s.addOwnerlessMove()
	thaw := s.freezeManager()
	forgeStatus(s, change, func(change *v1alpha1.VolumeChange) { change.Status.Step = v1alpha1.StepEvicting })
	readsPod := func(c call) bool { return c.method == http.MethodGet && c.resource == "pods" }
	before := len(managerTraffic.callsIn(s.namespace))
	s.freezeManagerAfter(readsPod)
	thaw()
	must.Await(s, "the pass to begin", func() (bool, any) {
		calls := managerTraffic.callsIn(s.namespace)[before:]
		return slices.ContainsFunc(calls, readsPod), calls
	})

	other := s.sceneBeside("other")
	other.start(statefulSet().Class(unlistedClass), growing().AllowRestart())
	other.awaitStep(firstChange, v1alpha1.StepDetaching)

	s.wantNoPassTimedOut()
}

// Each of the tenant's policies hangs as it writes its status. There are more of them than the controller has workers.
func TestTenantsHungPassesHoldUpNoOther(t *testing.T) {
	s := newTenancy(t)
	s.freezeManager()
	for n := range 20 {
		s.add(policy().Named(fmt.Sprint("hung-", n)).Targeting(fmt.Sprint("none-", n)).Build())
	}

	s.sceneBeside("other").addPolicy(policy())

	s.wantNoPassTimedOut()
}

// wantNoPassTimedOut shows that no worker or lock came free only because the tenant's hung passes were given up.
func (s tenancy) wantNoPassTimedOut() {
	s.Helper()
	if lines := managerLog.with(`"Reconciler error"`, `"namespace"="`+s.namespace+`"`); len(lines) > 0 {
		s.Errorf("The other namespace had to wait for this: %s", lines[0])
	}
}
