// Package pick owns the few queries on slices that the standard library lacks.
package pick

import "slices"

// Where returns the items that pass a test, in a new slice.
func Where[T any](items []T, holds func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if holds(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// First returns the first item that passes a test, or nil.
func First[T any](items []*T, holds func(*T) bool) *T {
	if at := slices.IndexFunc(items, holds); at >= 0 {
		return items[at]
	}
	return nil
}

// All reports whether no item fails a test.
func All[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}
