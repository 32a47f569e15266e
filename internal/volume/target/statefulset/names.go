package statefulset

import "stowage.dev/stowage/internal/volume/model"

// ClaimName is the name of the claim that a StatefulSet makes from a template for a pod.
func ClaimName(volume, pod string) string { return volume + "-" + pod }

// Origin is a template and a set that a claim's name could come from.
type Origin struct{ Volume, StatefulSet string }

// Origins lists every reading of a claim's name. There are several, as templates and sets may have dashes in theirs.
func Origins(claim string) []Origin {
	stem, _, ok := model.SplitNumber(claim)
	if !ok {
		return nil
	}
	var origins []Origin
	for i := 1; i < len(stem)-1; i++ {
		if stem[i] == '-' {
			origins = append(origins, Origin{Volume: stem[:i], StatefulSet: stem[i+1:]})
		}
	}
	return origins
}

// SetOf names the StatefulSet that a pod of this name would belong to.
func SetOf(pod string) string {
	set, _, _ := model.SplitNumber(pod)
	return set
}

func ordinalOf(pod string) int {
	_, ordinal, _ := model.SplitNumber(pod)
	return ordinal
}

// StemOf is what the names of one template's claims have in common: ClaimName of the template and the set.
func StemOf(claim string) string { return SetOf(claim) }
