package untrusted

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// MaxEntries is the most that all the lists of a pod template, or of a patch of one, may hold together. The time of a
// strategic merge grows with its square.
const MaxEntries = 2000

// MergePod applies a strategic merge patch to a pod template, both as decoded from JSON. It may change either. It returns
// JSON that is safe to decode.
func MergePod(template, patch map[string]any) (text []byte, err error) {
	defer func() {
		if recover() != nil {
			text, err = nil, errors.New("it has an object or a list where a name belongs")
		}
	}()
	if err := cmp.Or(CheckEntries(template), CheckEntries(patch)); err != nil {
		return nil, err
	}
	merged, err := strategicpatch.StrategicMergeMapPatch(template, patch, corev1.PodTemplateSpec{})
	if err != nil {
		return nil, fmt.Errorf("%.200s", err.Error())
	}
	if text, err = json.Marshal(merged); err != nil {
		return nil, err
	}
	return text, Check[podTemplate](text)
}

// CheckEntries refuses a pod template or a patch that is too long to merge.
func CheckEntries(tree map[string]any) error {
	if count := entries(tree); count > MaxEntries {
		return fmt.Errorf("its lists have %d entries, and the limit is %d", count, MaxEntries)
	}
	return nil
}

func entries(node any) (count int) {
	switch node := node.(type) {
	case map[string]any:
		for _, value := range node {
			count += entries(value)
		}
	case []any:
		for _, item := range node {
			count += 1 + entries(item)
		}
	}
	return count
}
