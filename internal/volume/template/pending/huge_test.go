package pending_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"stowage.dev/stowage/internal/volume/template/pending"
)

// The time of a strategic merge grows with the square of its lists, and no context ends it.
func TestNoHugePodTemplateIsMerged(t *testing.T) {
	one := manifest(has("data"))
	_, err := pending.Record(one, changed(one, has("logs"), func(set *appsv1.StatefulSet) {
		set.Spec.Template.Spec.Containers[0].Args = make([]string, 2001)
	}))
	if err == nil || !strings.Contains(err.Error(), "the limit is 2000") {
		t.Errorf("recording it gives %v", err)
	}
	err = pending.CarryOut(storedInVersion2(strings.Replace(version2, `"image"`, `"args":[""`+strings.Repeat(`,""`, 2000)+`],"image"`, 1)))
	if err == nil || !strings.Contains(err.Error(), "the limit is 2000") {
		t.Errorf("a forged patch gives %v", err)
	}
}
