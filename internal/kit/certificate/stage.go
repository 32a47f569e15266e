package certificate

import (
	"bytes"
	"slices"
	"time"
)

// Stage returns what servers that read their authorities only at the start may be given next, on the way from one
// bundle to another. With another authority that takes three steps: trust both, change the certificate, and drop the
// old one. Settled means that every server runs with the present bundle.
func Stage(present, wanted Bundle, settled bool, now time.Time) Bundle {
	swapped := Bundle{Certificate: wanted.Certificate, Key: wanted.Key, Authority: present.Authority}
	switch {
	case bytes.Equal(present.Authority, wanted.Authority) || present.Check(now) != nil:
		return wanted
	case swapped.Check(now) != nil:
		present.Authority = slices.Concat(bytes.TrimSpace(present.Authority), []byte("\n"), wanted.Authority)
		return present
	case !settled:
		return present
	case !bytes.Equal(present.Certificate, wanted.Certificate):
		return swapped
	}
	return wanted
}
