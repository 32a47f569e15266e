package failure

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxSuggestions keeps a message to one line.
const maxSuggestions = 5

// Suggest offers the names that are near a wrong one or, failing that, says which there are.
func Suggest(wrong string, names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	wrong = strings.ToLower(wrong)
	distance := func(name string) int { return levenshtein.ComputeDistance(wrong, strings.ToLower(name)) }
	near := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		related := min(len(wrong), len(name)) > 1 && (strings.Contains(name, wrong) || strings.Contains(wrong, name))
		return !related && distance(name) > max(min(2, len(wrong)-1), len(wrong)/4)
	})
	slices.SortStableFunc(near, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	switch {
	case len(near) > 0:
		return "Did you mean " + Either(near[:min(len(near), maxSuggestions)]) + "?"
	case len(names) == 0:
		return ""
	case len(names) == 1:
		return "There is only " + names[0] + "."
	default:
		return "There are " + Some(names) + "."
	}
}

// Either gives "a, b or c".
func Either(names []string) string {
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " or " + names[last]
}

// Some lists the first few names, and counts the rest.
func Some(names []string) string {
	if len(names) > maxSuggestions {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxSuggestions], ", "), len(names)-maxSuggestions)
	}
	return strings.Join(names, ", ")
}
