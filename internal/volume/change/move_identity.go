package change

import (
	"strings"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/volume/moverpod"
)

// tryAnotherIdentity replaces a mover that lacked a permission. It prefers a user who is not root, unless that user would
// need the top directory of the new volume changed.
func (m *moving) tryAnotherIdentity(failed mover.Result) (Action, bool) {
	order := m.order()
	next, found := moverpod.Unprivileged(order, failed)
	if len(failed.Owners) > 0 && (!found || failed.RootOnly) && moverpod.MayBecomeRoot(order) && !m.progress().RootDenied {
		if m.Answer == nil {
			return m.probeRoot(), true
		}
		if m.rootAdmitted() {
			next, found = moverpod.Root(), true
		}
	}
	if !found {
		return Action{}, false
	}
	return m.loseMover("it lacked a permission", func(copying *v1alpha1.CopyStatus) {
		copying.RunAs, copying.RootDenied = next, copying.RootDenied || moverpod.RunsAsRoot(order)
	}), true
}

func (m *moving) probeRoot() Action {
	order := m.order()
	order.RunAs = moverpod.Root()
	return Action{Verb: Probe, Objects: []Object{moverpod.Build(order)}}
}

// rootAdmitted overlooks a quota, which is asked last and still counts the mover that has ended.
func (m *moving) rootAdmitted() bool {
	return m.refusal() == nil || m.refusal().Reason == v1alpha1.ReasonQuotaExceeded
}

// beginCopy ends an inspection. That may have shown who the mover has to be, which spares a cold copy a try with its pod down.
func (m *moving) beginCopy(inspection mover.Result) Action {
	order := m.order()
	order.RunAs = v1alpha1.MoverIdentity{} // The inspector's is no concern of the mover's.
	if moverpod.NeedsRoot(order, inspection) {
		if m.Answer == nil {
			return m.probeRoot()
		}
		if m.rootAdmitted() {
			order.RunAs = moverpod.Root()
		}
	}
	return m.amend(func(s *v1alpha1.VolumeChangeStatus) {
		s.Copy.Inspecting, s.Copy.RunAs, s.Copy.RootDenied = false, order.RunAs, false
	})
}

// identityRemedy is for a mover that lacked a permission, with nobody left to try.
func (m *moving) identityRemedy(failed mover.Result) string {
	order := m.order()
	if moverpod.RunsAsRoot(order) || m.progress().RootDenied {
		return "Root was refused, as on NFS with root squashing: export the volume with no_root_squash for the move."
	}
	remedy := "Remove runAsUser and runAsNonRoot from spec.mover.securityContext, so that the mover may become root."
	if moverpod.MayBecomeRoot(order) {
		remedy = "The namespace admits no mover that is root: label it pod-security.kubernetes.io/enforce=baseline for the move."
	}
	var settings []string
	if order.Settings.Ownership != v1alpha1.OwnershipGroup {
		settings = append(settings, "set spec.mover.ownership: Group, which gives the copy to the workload's user")
	}
	if !moverpod.KnowsUser(order) {
		settings = append(settings, "name the workload's user in spec.mover.securityContext.runAsUser")
	}
	switch {
	case m.progress().Inspecting || failed.TopNeedsRoot:
		return remedy
	case len(settings) == 0:
		return remedy + " Or let the file's group read it, with chmod g+rX."
	}
	return remedy + " Or, if the file's group can read it, " + strings.Join(settings, ", and ") + "."
}
