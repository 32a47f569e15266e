package doctor

import (
	"fmt"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/drivers"
	"stowage.dev/stowage/internal/volume/model"
)

// Storage has the classes as the operator would see them, unless they are Hidden from the user.
type Storage struct {
	Classes model.Classes
	Hidden  bool
	// Guessed means that an operator is installed, and its onlineProvisioners cannot be read.
	Guessed bool
}

// Class says what Stowage does with the volumes of a StorageClass.
type Class struct {
	Name        string `json:"name"`
	Provisioner string `json:"provisioner"`
	// Grows is online, restart or move: the least that a policy has to allow.
	Grows      string         `json:"grows"`
	WarmCopy   drivers.Answer `json:"warmCopy"`
	Statistics drivers.Answer `json:"statistics"`
}

// caveat is what has to be said of the list as a whole, if anything.
func (s Storage) caveat() (Finding, bool) {
	switch {
	case s.Hidden:
		return Unknown.because("You may not list them. Ask for `list` on storageclasses, or for an administrator to run this."), true
	case len(s.Classes.All) == 0:
		return Warning.because("There is none, so no volume can grow or move. Install a CSI driver, and create a StorageClass with allowVolumeExpansion: true."), true
	default:
		return Unknown.because("You may not read Stowage's Deployment, so they are judged by the chart's default onlineProvisioners. An administrator sees the real ones."), s.Guessed
	}
}

func (s Storage) judge(class *storagev1.StorageClass) (Class, Finding) {
	driver := drivers.Of(class)
	row := Class{Name: class.Name, Provisioner: class.Provisioner, WarmCopy: driver.WarmCopy, Statistics: driver.Statistics}
	var finding Finding
	row.Grows, finding = s.growth(class, driver)
	said := []string{finding.Message}
	if driver.WarmCopy == drivers.No {
		finding.Result = Warning
		said = append(said, "A move keeps the pod down for the whole copy, so give the policy a maxDowntime to match.")
	}
	finding.Message = strings.TrimSpace(strings.Join(append(said, driver.Limits), " "))
	return row, finding
}

func (s Storage) growth(class *storagev1.StorageClass, driver drivers.Driver) (string, Finding) {
	allow := func(expansion bool) string {
		return fmt.Sprintf("`kubectl patch storageclass %s -p '{\"allowVolumeExpansion\":%t}'`", class.Name, expansion)
	}
	annotate := func(expansion v1alpha1.Expansion) string {
		return fmt.Sprintf("`kubectl annotate --overwrite storageclass %s %s=%s`", class.Name, v1alpha1.ExpansionAnnotation, expansion)
	}
	expands, online := ptr.Deref(class.AllowVolumeExpansion, false), s.Classes.GrowsOnline(class)
	switch never := s.Classes.NeverGrows(model.Volume{}, class); {
	case never && expands:
		return "never", Warning.because("It allows expansion, but its driver cannot expand volumes, so growing one would stall. Run %s, and give the policy allow: Move.", allow(false))
	case never:
		return "move", Warning.because("Its driver cannot expand volumes, so they grow only by a move: give the policy allow: Move.")
	case !expands && driver.Growth != drivers.Online && driver.Growth != drivers.Offline:
		return "move", Warning.because("It does not allow expansion. If its driver can expand, run %s. Otherwise give the policy allow: Move.", allow(true))
	case !expands:
		return "move", Warning.because("It does not allow expansion, though its driver can expand. Run %s.", allow(true))
	case online && driver.Growth == drivers.Offline:
		return "online", Warning.because("It is set to grow online, but its driver grows only detached volumes. Run %s, and give the policy allow: Restart.", annotate(v1alpha1.ExpansionOffline))
	case online:
		return "online", OK.because("Volumes grow while their pods run.")
	case driver.Growth == drivers.Offline:
		return "restart", Warning.because("Its driver grows only detached volumes: give the policy allow: Restart.")
	case driver.Growth == drivers.Online:
		return "restart", Warning.because("It is set to grow with a restart, though its driver needs none. Run %s, or give the policy allow: Restart.", annotate(v1alpha1.ExpansionOnline))
	default:
		return "restart", Warning.because("Growing a volume restarts the pod, and needs allow: Restart. If its driver can grow an attached volume, run %s.", annotate(v1alpha1.ExpansionOnline))
	}
}
