package contract

import (
	"fmt"
	"regexp"

	"stowage.dev/stowage/internal/kit/release"
)

// oldest is the first release that tells the version of its data and its quota.
var oldest = release.Version{Major: 3, Minor: 6}

// CanRun says why a server of one version must not start on data of another, which may be unknown.
func CanRun(v, data release.Version) error {
	switch next := (release.Version{Major: data.Major, Minor: data.Minor + 1}); {
	case v.Before(oldest):
		return fmt.Errorf("etcd %s is older than %s, the oldest that Stowage runs", v, oldest)
	case data == release.Version{}:
		return nil
	case v.Before(data):
		return fmt.Errorf("etcd %s cannot read data of %s unless etcdctl downgrade has prepared it", v, data)
	case next.Before(v):
		return fmt.Errorf("etcd is upgraded one minor version at a time, so %s has to come between %s and %s", next, data, v)
	}
	return nil
}

// early36 are the patches that etcd's guide to the upgrade to 3.7 rules out.
var early36 = regexp.MustCompile(`^3\.6\.([0-9]|10)$`)

// CanJoin says why a server of one version must not run beside a member, given as the release that it reports.
func CanJoin(v release.Version, member string) error {
	if v == (release.Version{Major: 3, Minor: 7}) && early36.MatchString(member) {
		return fmt.Errorf("etcd %s has to be upgraded to 3.6.11 or later before 3.7", member)
	}
	return nil
}
