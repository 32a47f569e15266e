package plan_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/moverpod"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/test/kube"
)

func (s *site) setCopy(mode v1alpha1.CopyMode) {
	s.declared.Mover.Copy = mode
	s.applyPolicy()
}

func TestWhenACopyIsCold(t *testing.T) {
	refusing := func(answer string) func(*site) { return func(s *site) { s.secondMount = answer } }
	exclusive := func(s *site) {
		s.claims["wal-db-0"].Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
	}
	onTopoLVM := func(s *site) {
		claim := s.claims["data-db-0"]
		claim.Spec.StorageClassName, s.volumes[claim.Spec.VolumeName].Spec.CSI = new(perPod), nil
	}
	drivenBy := func(driver string) func(*site) {
		return func(s *site) {
			s.volumes[s.claims["data-db-0"].Spec.VolumeName].Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: driver}
		}
	}
	ownFSGroup := func(s *site) {
		s.selinux, s.declared.Mover.SecurityContext = true, &corev1.PodSecurityContext{FSGroup: new(int64(5))}
	}
	for name, c := range map[string]struct {
		mode   v1alpha1.CopyMode
		site   func(*site)
		movers int
		// The reason is empty for a success, which then says why it was cold.
		reason, says string
	}{
		"nothing is in the way":       {"", func(*site) {}, 1, "", ""},
		"the policy asks for it":      {v1alpha1.CopyCold, func(*site) {}, 1, "", "spec.mover.copy is Cold"},
		"the device is busy":          {v1alpha1.CopyAuto, refusing(deviceBusy), 2, "", "(/dev/sdb already mounted or mount point busy)"},
		"a driver has its own words":  {"", refusing("rpc error: code = Internal desc = one at a time"), 2, "", "one at a time"},
		"SELinux refuses":             {"", func(s *site) { s.selinux = true }, 2, "", "SELinux"},
		"the driver is known for it":  {"", onTopoLVM, 1, "", "the driver of PVC data-db-0"},
		"Warm tries all the same":     {v1alpha1.CopyWarm, onTopoLVM, 1, "", ""},
		"its class is gone":           {"", drivenBy("topolvm.io"), 1, "", "the driver of PVC data-db-0"},
		"a try would do harm":         {v1alpha1.CopyWarm, drivenBy("linstor.csi.linbit.com"), 0, "WarmCopyRefused", "the driver of PVC data-db-0"},
		"Warm is refused":             {v1alpha1.CopyWarm, refusing(deviceBusy), 1, "WarmCopyRefused", "already mounted"},
		"Warm cannot be":              {v1alpha1.CopyWarm, exclusive, 0, "WarmCopyRefused", "PVC wal-db-0 is ReadWriteOncePod"},
		"a cold one could not either": {"", ownFSGroup, 1, "CopyFailed", "seLinuxOptions"},
		"it would take too long": {"", func(s *site) {
			s.secondMount, s.usage = deviceBusy, model.Sample{Used: 1 << 30}
			s.declared.MaxDowntime = &metav1.Duration{Duration: 20 * time.Second}
		}, 1, "DowntimeTooLong", "because PVC data-db-0 was not mounted a second time"},
	} {
		t.Run(name, func(t *testing.T) {
			s := jobs["move"](t, 1)
			c.site(s)
			s.setCopy(c.mode)
			pod, movers, why := s.pods["db-0"].UID, map[string]bool{}, ""

			s.runUntil(s.everyone, func() bool {
				if pod := s.mover(); pod != nil && !moverpod.Inspects(pod) {
					movers[string(pod.UID)], why = true, s.changes[firstMove].Status.Copy.WhyCold
				}
				return false
			})

			s.require(len(movers) == c.movers, "there were %d movers", len(movers))
			report := plan.For(s.policyState()).Report
			if c.reason == "" {
				s.require(report.Reason == satisfied && strings.Contains(why, c.says) && (why == "") == (c.says == ""), "it was cold because %q", why)
				s.checkTidy()
				return
			}
			expectReport(t, report, c.reason, c.says)
			s.require(s.pods["db-0"].UID == pod && kube.Ready(s.pods["db-0"]), "the pod was stopped")
		})
	}
}

// perPod is a class of a driver that the table of drivers knows.
const perPod = "per-pod"

var perPodClass = storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: perPod}, Provisioner: "topolvm.io"}

func TestAMountThatFailsForAnotherCauseCostsNoDowntime(t *testing.T) {
	for says, event := range map[string]func(old string) string{
		"connection refused": func(old string) string {
			return `MountVolume.SetUp failed for volume "` + old + `" : rpc error: code = Unavailable desc = connection refused`
		},
		"already mounted": func(string) string { return `MountVolume.SetUp failed for volume "pv-new" : ` + deviceBusy },
	} {
		t.Run(says, func(t *testing.T) {
			s := jobs["move"](t, 1)
			s.secondMount = deviceBusy
			s.until(func() bool { return len(s.failedMounts) > 0 })
			s.failedMounts[s.mover().UID] = corev1.Event{Count: 50, Message: event(s.claims["data-db-0"].Spec.VolumeName)}
			s.now = s.now.Add(5 * time.Minute)
			s.step()
			expectReport(t, report.Of(s.changes[firstMove].Status.Conditions), "CopyFailed", says)
			s.require(kube.Ready(s.pods["db-0"]), "the pod was stopped")
		})
	}
}

func TestAnEditOfTheCopyModeIsFollowedUntilTheEviction(t *testing.T) {
	for _, c := range []struct{ from, to v1alpha1.CopyMode }{{v1alpha1.CopyAuto, v1alpha1.CopyCold}, {v1alpha1.CopyCold, v1alpha1.CopyAuto}} {
		t.Run(string(c.to), func(t *testing.T) {
			s := jobs["move"](t, 1)
			s.setCopy(c.from)
			s.untilStep(v1alpha1.StepCopying)
			s.until(func() bool { return !s.changes[firstMove].Status.Copy.Inspecting })
			s.setCopy(c.to)
			s.until(func() bool { return s.pods["db-0"].DeletionTimestamp != nil })
			cold := s.changes[model.HeldBy(s.pods["db-0"])].Status.Copy.Cold
			s.require(cold == (c.to == v1alpha1.CopyCold), "cold: %t", cold)
			s.recover()
		})
	}
}

func TestNoPodIsReleasedWhileAColdMoverHasItsVolumeReadOnly(t *testing.T) {
	for name, ends := range map[string]func(*site){
		"the policy is paused":  func(s *site) { s.policy.Spec.Paused = true },
		"the change is deleted": func(s *site) { s.api.Delete(s.changes[firstMove]) },
		"the mover fails":       func(s *site) { s.kube.Report(s.mover(), moverReports(mover.Result{Failure: mover.Other})) },
	} {
		t.Run(name, func(t *testing.T) {
			s := jobs["move"](t, 1)
			s.declared.Mover.SecurityContext = &corev1.PodSecurityContext{FSGroup: new(int64(5))}
			s.setCopy(v1alpha1.CopyCold)
			s.untilStep(v1alpha1.StepFinishing)
			s.until(func() bool { return s.mover() != nil && s.mover().Status.Phase == corev1.PodRunning })
			pod, began := s.mover(), s.now
			s.require(moverpod.MountsReadOnly(pod), "the kubelet would give the old volume to another group")

			ends(s)
			s.until(func() bool { return model.HeldBy(s.pods["db-0"]) == "" })

			s.require(s.pods[pod.Name] == nil && s.now.Sub(began) > time.Second, "it was released after %s", s.now.Sub(began))
		})
	}
}

func TestAPodIsReleasedThoughItsColdMoverNeverGoes(t *testing.T) {
	s := jobs["move"](t, 1)
	s.declared.Mover.SecurityContext = &corev1.PodSecurityContext{FSGroup: new(int64(5))}
	s.setCopy(v1alpha1.CopyCold)
	s.untilStep(v1alpha1.StepFinishing)
	s.until(func() bool { return s.mover() != nil && s.mover().Status.Phase == corev1.PodRunning })
	s.policy.Spec.Paused = true
	s.settle(s.operator)
	s.require(model.HeldBy(s.pods["db-0"]) == "" && s.mover() != nil, "the pod is held, or the mover went with no kubelet")
}

func TestNoPodIsReleasedWhileAColdMoverMayYetRelabelItsVolume(t *testing.T) {
	s := jobs["move"](t, 1, exclusively)
	s.untilStep(v1alpha1.StepFinishing)
	s.until(func() bool { return s.mover() != nil && s.mover().Spec.NodeName != "" })
	pod := s.mover()
	s.require(!moverpod.MountsReadOnly(pod), "SELinux would not relabel the old volume for it")
	s.api.Delete(s.changes[firstMove])
	s.until(func() bool { return model.HeldBy(s.pods["db-0"]) == "" })
	s.require(s.pods[pod.Name] == nil, "the mover is still there")
}

func TestAColdFillHasItsSourcesWritableOnlyUnderTheFSGroupThatTheyHad(t *testing.T) {
	for after, readOnly := range map[int64]bool{7: false, 8: true} {
		s := jobs["merge"](t, 1, exclusively, runningAs(corev1.PodSecurityContext{FSGroup: new(int64(7))}))
		s.settle(s.everyone)
		s.manifest.Spec.Template.Spec.SecurityContext.FSGroup = &after
		s.upgradeIfPrepared()
		s.until(func() bool { return s.mover() != nil && *s.mover().Spec.SecurityContext.FSGroup == after })
		s.require(moverpod.MountsReadOnly(s.mover()) == readOnly, "with fsGroup %d, the mover has %+v", after, s.mover().Spec.Volumes)
	}
}
