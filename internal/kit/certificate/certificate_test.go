package certificate

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"strings"
	"testing"
	"time"

	"stowage.dev/stowage/test/must"
)

const lifetime = 90 * time.Minute

var (
	now   = time.Now()
	names = []string{"db", "*.db-servers"}
)

func newAuthority() Bundle { return must.Get(RenewAuthority(Bundle{}, "authority", now)) }

func issuedBy(authority Bundle) Bundle {
	return must.Get(Renew(Bundle{}, authority, names, lifetime, now))
}

// custom is a certificate of a kind that only a user would bring.
func custom(issuer Bundle, template x509.Certificate) Bundle {
	pair, issuerKey, issuerErr := signerOf(issuer)
	_, key, err := signerOf(newAuthority())
	template.NotBefore, template.NotAfter = now.Add(-time.Hour), now.Add(time.Hour)
	bundle := must.Get(sign(&template, pair.Leaf, must.Get(key, err), must.Get(issuerKey, issuerErr)))
	bundle.Authority = issuer.Certificate
	return bundle
}

func TestRenewKeepsACertificateForAsLongAsItWillDo(t *testing.T) {
	authority := newAuthority()
	old := issuedBy(authority)
	for name, c := range map[string]struct {
		old, authority Bundle
		names          []string
		lifetime, age  time.Duration
		kept           bool
	}{
		"just before two thirds": {old, authority, names, lifetime, 59 * time.Minute, true},
		"part of a second more":  {old, authority, names, lifetime + time.Millisecond, 0, true},
		"just after two thirds":  {old, authority, names, lifetime, 61 * time.Minute, false},
		"expired":                {old, authority, names, lifetime, 48 * time.Hour, false},
		"other names":            {old, authority, names[:1], lifetime, 0, false},
		"the shortest lifetime":  {old, authority, names, time.Minute, 0, false},
		"another authority":      {old, newAuthority(), names, lifetime, 0, false},
		"a damaged key":          {Bundle{old.Certificate, []byte("?"), old.Authority}, authority, names, lifetime, 0, false},
	} {
		at := now.Add(c.age)
		got := must.Get(Renew(c.old, c.authority, c.names, c.lifetime, at))
		if kept := bytes.Equal(got.Certificate, old.Certificate); kept != c.kept || got.Check(at) != nil {
			t.Errorf("%s: it is kept: %t, and its check says %v.", name, kept, got.Check(at))
		}
		if again := must.Get(Renew(got, c.authority, c.names, c.lifetime, at)); !bytes.Equal(again.Certificate, got.Certificate) {
			t.Errorf("%s: it is renewed on every pass.", name)
		}
	}
}

func TestARenewedAuthorityAndTheOldOneTrustEachOthersCertificates(t *testing.T) {
	old, later := newAuthority(), now.Add(authorityLifetime*7/10)
	if kept := must.Get(RenewAuthority(old, "authority", now.Add(authorityLifetime*6/10))); !bytes.Equal(kept.Certificate, old.Certificate) {
		t.Error("It is renewed before two thirds of its life.")
	}
	renewed := must.Get(RenewAuthority(old, "another name", later))
	if bytes.Equal(renewed.Certificate, old.Certificate) {
		t.Fatal("It is not renewed after two thirds of its life.")
	}
	for _, pair := range [][2]Bundle{{old, renewed}, {renewed, old}} {
		bundle := must.Get(Renew(Bundle{}, pair[0], names, lifetime, later))
		bundle.Authority = pair[1].Certificate
		if err := bundle.Check(later); err != nil {
			t.Error(err)
		}
	}
}

func TestADamagedAuthorityIsNotReplaced(t *testing.T) {
	whole := newAuthority()
	for name, damaged := range map[string]Bundle{
		"no certificate": {Key: whole.Key}, "no key": {Certificate: whole.Certificate}, "another's key": {Certificate: whole.Certificate, Key: newAuthority().Key},
	} {
		if _, err := RenewAuthority(damaged, "authority", now); err == nil {
			t.Errorf("With %s, there is no error. Clients that trust it would be locked out.", name)
		}
	}
}

func TestCheck(t *testing.T) {
	authority := newAuthority()
	good := issuedBy(authority)
	intermediate := custom(authority, x509.Certificate{
		Subject: pkix.Name{CommonName: "intermediate"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	leaf := issuedBy(intermediate)
	for name, c := range map[string]struct {
		bundle  Bundle
		age     time.Duration
		refusal string
	}{
		"a clock that is behind":   {good, -30 * time.Minute, ""},
		"a chain":                  {Bundle{append(leaf.Certificate, intermediate.Certificate...), leaf.Key, authority.Certificate}, 0, ""},
		"two authorities":          {Bundle{good.Certificate, good.Key, append(newAuthority().Certificate, authority.Certificate...)}, 0, ""},
		"a chain that lacks links": {Bundle{leaf.Certificate, leaf.Key, authority.Certificate}, 0, "unknown authority"},
		"no authority":             {Bundle{good.Certificate, good.Key, nil}, 0, "ca.crt"},
		"another's key":            {Bundle{good.Certificate, leaf.Key, good.Authority}, 0, "does not match"},
		"nothing":                  {Bundle{}, 0, "PEM"},
		"for servers only":         {custom(authority, x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}), 0, "client auth"},
		"expired":                  {good, 2 * lifetime, "valid only from"},
	} {
		err := c.bundle.Check(now.Add(c.age))
		if (err == nil) != (c.refusal == "") || (err != nil && !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s: got %v, want %q.", name, err, c.refusal)
		}
	}
	if first, second := good.Check(now.Add(2*lifetime)), good.Check(now.Add(3*lifetime)); first.Error() != second.Error() {
		t.Errorf("%q becomes %q, so a status would be written on every pass.", first, second)
	}
}

func TestAClientTrustsOnlyItsAuthority(t *testing.T) {
	authority := newAuthority()
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	for name, c := range map[string]struct {
		server  Bundle
		trusted bool
	}{
		"its own, by address":           {issuedBy(authority), true},
		"another of the same name":      {issuedBy(newAuthority()), false},
		"its own, but only for clients": {custom(authority, x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}), false},
	} {
		client := tls.Client(must.Get(net.Dial("tcp", listener.Addr().String())), must.Get(issuedBy(authority).Client()))
		server := tls.Server(must.Get(listener.Accept()), &tls.Config{
			Certificates: []tls.Certificate{must.Get(tls.X509KeyPair(c.server.Certificate, c.server.Key))}, ClientAuth: tls.RequireAnyClientCert,
		})
		served := make(chan error)
		go func() { served <- server.Handshake() }()
		if err, serverErr := client.Handshake(), <-served; (err == nil) != c.trusted || (serverErr == nil) != c.trusted {
			t.Errorf("%s: the client says %v, and the server %v.", name, err, serverErr)
		}
		client.Close()
		server.Close()
	}
}
