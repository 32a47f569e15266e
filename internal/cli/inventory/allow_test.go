package inventory

import (
	"fmt"
	"testing"

	"stowage.dev/stowage/api/v1alpha1"
)

func TestWhereAllowGoes(t *testing.T) {
	for name, c := range map[string]struct {
		level   v1alpha1.Allow
		volumes []string
		// want is the allow of the spec, of data and of wal.
		want string
	}{
		"none is given":              {"", []string{"data"}, "Move Restart Online"},
		"a volume with its own":      {"Move", []string{"data"}, "Move Move Online"},
		"the spec is raised with it": {"Shrink", []string{"data"}, "Shrink Shrink Online"},
		"but not lowered":            {"Online", []string{"data"}, "Move Online Online"},
		"a volume with none":         {"Online", []string{"logs"}, "Online Restart Online"},
		"no volume is named":         {"Restart", nil, "Restart Restart Restart"},
	} {
		t.Run(name, func(t *testing.T) {
			policy := &v1alpha1.VolumePolicy{Spec: v1alpha1.VolumePolicySpec{
				Allow: "Move", Volumes: []v1alpha1.Volume{{Name: "data", Allow: "Restart"}, {Name: "wal", Allow: "Online"}},
			}}
			SetAllow(policy, c.level, c.volumes...)
			if spec := policy.Spec; fmt.Sprintf("%s %s %s", spec.Allow, spec.Volumes[0].Allow, spec.Volumes[1].Allow) != c.want {
				t.Errorf("got %+v, want %s", spec, c.want)
			}
		})
	}
}
