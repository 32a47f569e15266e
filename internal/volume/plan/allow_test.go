package plan_test

import (
	"slices"
	"testing"
	"time"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/preview"
)

// heldTo gives a volume its own allow. It comes after any override.
func heldTo(volume string, level v1alpha1.Allow) edit {
	return editPolicy(func(p *v1alpha1.VolumePolicySpec) {
		p.Volumes = slices.Clone(p.Volumes)
		if i := slices.IndexFunc(p.Volumes, func(v v1alpha1.Volume) bool { return v.Name == volume }); i >= 0 {
			p.Volumes[i].Allow = level
		} else {
			p.Volumes = append(p.Volumes, v1alpha1.Volume{Name: volume, Allow: level})
		}
	})
}

const ownAllow = "the allow of volume data in spec.volumes"

func TestAVolumesOwnAllow(t *testing.T) {
	dataOnline, dataRestart := heldTo("data", "Online"), heldTo("data", "Restart")
	inUse := all(onClass("data", boaster), grow, asked("data-db-2", "2Gi"), driverSaid("data-db-2", "in use"))
	runPolicyCases(t, map[string]policyCase{
		"it forbids a restart":      {given{growOffline, dataOnline}, "", "RestartNotAllowed", "Set " + ownAllow + " to Restart"},
		"it permits one":            {given{growOffline, mayShrink, dataRestart}, "db-2-1 Offline data=2Gi", progressing, ""},
		"but never beyond the spec": {given{growOffline, allow("Online"), heldTo("data", "Shrink")}, "", "RestartNotAllowed", "Set spec.allow to Restart"},
		"both are too low":          {given{growOffline, allow("Online"), dataOnline}, "", "RestartNotAllowed", "Set spec.allow and " + ownAllow + " to"},
		"another volume is free": {
			given{onClass("wal", offline), resize("wal", "2Gi"), dataOnline}, "db-2-1 Offline wal=2Gi", progressing, "",
		},
		"it forbids a fallback":   {given{inUse, dataOnline}, "", "ExpansionFailed", "set " + ownAllow + " to Restart"},
		"it forbids a move":       {given{mayMove, toOffline, dataRestart}, "", "MoveNotAllowed", "Set " + ownAllow + " to Move"},
		"and growth by a move":    {given{onClass("data", fixed), mayMove, grow, dataRestart}, "", "ClassNotExpandable", "set " + ownAllow + " to Move"},
		"it forbids a shrink":     {given{mayShrink, overrideSize("512Mi"), heldTo("data", "Move")}, "", satisfied, ""},
		"nor can it permit one":   {given{mayMove, overrideSize("512Mi"), heldTo("data", "Shrink")}, "", satisfied, ""},
		"it forbids a rollback":   {given{replaced, rollbackTo(keptName, true), dataRestart}, "", "RollbackUnavailable", "Set " + ownAllow + " to Move"},
		"it forbids a fill":       {given{merge, heldTo("all", "Restart")}, "", "MoveNotAllowed", "Set the allow of volume all in spec.volumes to Move"},
		"and a new template":      {given{templatePending("wal", online), heldTo("wal", "Online")}, "", "RestartNotAllowed", "volume wal in spec.volumes to Restart"},
		"and a restart to get it": {given{templateAdded("wal", online), heldTo("wal", "Online")}, "", "RestartNotAllowed", "volume wal in spec.volumes to Restart"},
		"but not to get another":  {given{templateAdded("wal", online), dataOnline}, "db-0-1 Replace", progressing, ""},
	})
}

func TestAChangeEndsWhenItsVolumeIsHeldBack(t *testing.T) {
	withWal := all(onClass("data", offline), onClass("wal", online), grow, reached(first, "Growing"))
	moving := all(mayMove, toOffline, planned)
	runChangeCases(t, map[string]changeCase{
		"before the eviction": {given{held, heldTo("data", "Online")}, cancelled, ""},
		"while it is held":    {given{heldAsked, heldTo("data", "Online")}, cancelled, "no longer allows a restart"},
		"not for another":     {given{withWal, heldTo("wal", "Online")}, "Request data-db-2=2Gi", ""},
		"a move":              {given{moving, heldTo("data", "Restart")}, cancelled, "no longer allows a move"},
		"the driver's error names the field": {
			given{onlineAsked, heldTo("data", "Online"), resizerEvent("VolumeResizeFailed", "in use"), aPollLater}, "Record Growing ExpansionFailed", ownAllow + " to Restart",
		},
	})
}

func TestAKeptVolumeExpiresByItsOwnAllow(t *testing.T) {
	for volume, want := range map[string]int{"data": 0, "wal": 1} {
		next := decided(t, given{onClass("wal", online), replaced, after(73 * time.Hour), heldTo(volume, "Restart")})
		if len(next.Release) != want {
			t.Errorf("with %s held to Restart, %d volumes of data are released, want %d", volume, len(next.Release), want)
		}
	}
}

func TestPreviewGoesBeyondAVolumesOwnAllow(t *testing.T) {
	c := newCluster(t, onePod, mayShrink, toOffline, heldTo("data", "Online"))
	preview := previewed(t, preview.Input{State: c.policyState()})
	if steps, blockers := describePreview(preview); steps != "1 Move data-db-0" || blockers != "MoveNotAllowed" || preview.NeedsAllow != "Move" {
		t.Errorf("foresees %q, blocked by %q, under %q", steps, blockers, preview.NeedsAllow)
	}
}

func TestAnInheritedPolicyReleasesOnlyWhatItHasKept(t *testing.T) {
	inherited := func(c *cluster) {
		c.policy.CreationTimestamp, c.policy.Labels = c.time(), map[string]string{v1alpha1.InheritedLabel: "true"}
	}
	for want, history := range []given{{replaced, after(time.Hour), inherited}, {inherited, replaced}} {
		if next := decided(t, append(history, after(73*time.Hour))); len(next.Release) != want {
			t.Errorf("%d volumes are released, want %d", len(next.Release), want)
		}
	}
}
