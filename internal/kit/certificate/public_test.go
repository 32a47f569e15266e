package certificate

import (
	"bytes"
	"slices"
	"testing"
	"time"
)

func TestAKeyAmongTheAuthoritiesIsNotPublished(t *testing.T) {
	authority, err := RenewAuthority(Bundle{}, "test", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	got := Bundle{Authority: slices.Concat(authority.Certificate, authority.Key, authority.Certificate)}.PublicAuthority()
	if !bytes.Equal(got, slices.Concat(authority.Certificate, authority.Certificate)) {
		t.Errorf("Got %s.", got)
	}
}
