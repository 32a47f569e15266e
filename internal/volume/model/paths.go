package model

import (
	"path"
	"strings"
)

func Within(inner, outer string) bool {
	return Rooted(outer) == "/" || strings.HasPrefix(Rooted(inner)+"/", Rooted(outer)+"/")
}

func Rooted(name string) string { return path.Clean("/" + name) }

// Below is the way from a directory to a path within it.
func Below(inner, outer string) string {
	return strings.TrimPrefix(strings.TrimPrefix(Rooted(inner), Rooted(outer)), "/")
}
