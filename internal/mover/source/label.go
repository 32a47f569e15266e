package source

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/internal/mover"
	"stowage.dev/stowage/internal/mover/disk"
	"stowage.dev/stowage/internal/mover/failure"
)

// CheckLabels tells SELinux's refusal from that of a file's mode, as no other user would get past it. Each pod has
// categories of its own, and a volume has those of the last pod that mounted it writable.
func CheckLabels(job mover.Job, own string) error {
	if own == "" {
		text, _ := os.ReadFile("/proc/self/attr/current") // It is absent or empty with no security module.
		own = string(text)
	}
	for _, volume := range job.Volumes {
		for _, source := range volume.Sources {
			if categories(own) != "" && failure.Denied(unix.Access(source.Root, unix.R_OK|unix.X_OK)) && labelledForAnother(source.Root, own) {
				return failure.Errorf(mover.Mislabelled, "SELinux keeps the mover from source %s, which is labelled for another pod", source.Name)
			}
		}
	}
	return nil
}

func labelledForAnother(directory, own string) bool {
	label, err := disk.ReadSized(func(buffer []byte) (int, error) { return unix.Getxattr(directory, disk.LabelAttribute, buffer) })
	// No mode keeps anyone from reading a mount point's label.
	return errors.Is(err, unix.EACCES) || (categories(label) != "" && categories(label) != categories(own))
}

// categories is the end of user:role:type:sensitivity:categories.
func categories(label string) string {
	if parts := strings.SplitN(strings.TrimRight(label, "\x00\n"), ":", 5); len(parts) == 5 {
		return parts[4]
	}
	return ""
}
