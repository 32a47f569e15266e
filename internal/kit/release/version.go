// Package release owns the versions of servers: reading them from a server's words or an image's tag, and comparing them.
package release

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Version is a release without its patch. It is zero if unknown.
type Version struct{ Major, Minor int }

var spelling = regexp.MustCompile(`^v?([0-9]{1,3})\.([0-9]{1,3})($|[-.+])`)

// Parse reads the start of texts such as 3.7 and v3.7.5-arm64.
func Parse(text string) Version {
	parts := spelling.FindStringSubmatch(text)
	if parts == nil {
		return Version{}
	}
	major, _ := strconv.Atoi(parts[1]) // They are digits.
	minor, _ := strconv.Atoi(parts[2])
	return Version{major, minor}
}

func (v Version) String() string {
	if v == (Version{}) {
		return ""
	}
	return fmt.Sprintf("%d.%d", v.Major, v.Minor)
}

// Before compares two releases.
func (v Version) Before(other Version) bool {
	return v.Major < other.Major || (v.Major == other.Major && v.Minor < other.Minor)
}

// OfImage returns the last part of an image's repository, and the version in its tag. That may be anyone's own numbering.
func OfImage(image string) (name string, version Version) {
	image, _, _ = strings.Cut(image, "@")
	name, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	return name, Parse(tag)
}
