package certificate

import (
	"bytes"
	"testing"
	"time"
)

func TestStagingNeverPartsServers(t *testing.T) {
	now := time.Now()
	issuer := func() func() Bundle {
		authority, err := RenewAuthority(Bundle{}, "authority", now)
		return func() Bundle {
			bundle, renewErr := Renew(Bundle{}, authority, []string{"db"}, time.Hour, now)
			if err != nil || renewErr != nil {
				t.Fatal(err, renewErr)
			}
			return bundle
		}
	}
	ours, theirs := issuer(), issuer()
	same := func(a, b Bundle) bool {
		return bytes.Equal(a.Certificate, b.Certificate) && bytes.Equal(a.Authority, b.Authority)
	}
	trusts := func(server, client Bundle) bool {
		return Bundle{Certificate: client.Certificate, Key: client.Key, Authority: server.Authority}.Check(now) == nil
	}

	present, wanted := ours(), theirs()
	if renewed := ours(); !same(Stage(present, renewed, false, now), renewed) {
		t.Error("A plain renewal waits for the servers.")
	}
	if !same(Stage(Bundle{}, wanted, false, now), wanted) || !same(Stage(present, wanted, false, now.Add(2*time.Hour)), wanted) {
		t.Error("A bundle that is of no use is kept.")
	}
	for step := range 3 {
		next := Stage(present, wanted, true, now)
		if !trusts(present, next) || !trusts(next, present) {
			t.Fatalf("After step %d, a server that has the new files and one that has the old refuse each other.", step)
		}
		if !same(Stage(next, wanted, false, now), next) {
			t.Fatalf("Step %d is not waited for.", step)
		}
		present = next
	}
	if !same(present, wanted) {
		t.Error("Three steps do not reach the new bundle.")
	}
}
