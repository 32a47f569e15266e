package template

import (
	"cmp"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/internal/volume/model"
)

// place is a directory of a pod's volume. An empty dir is the volume's root.
type place struct{ volume, dir string }

// remount is a path that a container gets from one place before an edit, and from another, or from its image, after it.
type remount struct {
	path     string
	from, to place
}

// remounts compares the mounts of two pod templates. A container with a new name may be any of those that are gone.
func remounts(before, after *corev1.PodSpec) []remount {
	olds, news := slices.Concat(before.InitContainers, before.Containers), slices.Concat(after.InitContainers, after.Containers)
	has := func(containers []corev1.Container, name string) bool {
		return slices.ContainsFunc(containers, func(c corev1.Container) bool { return c.Name == name })
	}
	var found []remount
	for i := range olds {
		was, gone := mountsOf(&olds[i]), !has(news, olds[i].Name)
		for j := range news {
			if news[j].Name == olds[i].Name || (gone && !has(olds, news[j].Name)) {
				found = append(found, was.remounts(mountsOf(&news[j]))...)
			}
		}
	}
	return found
}

// mountTable has a container's mounts and devices, by clean path.
type mountTable map[string]place

func mountsOf(container *corev1.Container) mountTable {
	table := mountTable{}
	for _, mount := range container.VolumeMounts {
		table[model.Rooted(mount.MountPath)] = place{mount.Name, model.Below(cmp.Or(mount.SubPath, mount.SubPathExpr), "")}
	}
	for _, device := range container.VolumeDevices {
		table[model.Rooted(device.DevicePath)] = place{volume: device.Name}
	}
	return table
}

func (t mountTable) remounts(after mountTable) []remount {
	var found []remount
	for _, at := range sets.List(sets.KeySet(t).Union(sets.KeySet(after))) {
		from, to := t.resolve(at), after.resolve(at)
		if from.volume != "" {
			found = append(found, remount{at, from, to})
		}
	}
	return found
}

// resolve follows the innermost mount. The place has no volume if the path is the image's.
func (t mountTable) resolve(at string) place {
	for mount := at; ; mount = path.Dir(mount) {
		if found, ok := t[mount]; ok {
			return place{found.volume, path.Join(found.dir, model.Below(at, mount))}
		}
		if mount == "/" {
			return place{}
		}
	}
}
