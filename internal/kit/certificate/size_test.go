package certificate

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"math/big"
	"slices"
	"strings"
	"testing"

	"stowage.dev/stowage/test/must"
)

// modulus has as many bits as it is asked for. It is no product of two primes, which no check gets to see.
func modulus(bits int) *big.Int {
	return new(big.Int).SetBit(big.NewInt(1), bits-1, 1)
}

func inPEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func TestAKeyOfAbsurdLengthIsNotLookedAt(t *testing.T) {
	authority := newAuthority()
	good := issuedBy(authority)
	pair, signer, err := signerOf(authority)
	certificateOf := func(bits int) []byte {
		return inPEM("CERTIFICATE", must.Get(x509.CreateCertificate(rand.Reader, pair.Leaf, pair.Leaf, &rsa.PublicKey{N: modulus(bits), E: 3}, must.Get(signer, err))))
	}
	one := big.NewInt(1)
	key := must.Get(asn1.Marshal([]*big.Int{new(big.Int), modulus(2048), big.NewInt(3), one, modulus(9000), one}))
	wrapped := must.Get(asn1.Marshal(struct {
		Version   int
		Algorithm []asn1.ObjectIdentifier
		Key       []byte
	}{0, []asn1.ObjectIdentifier{{1, 2, 840, 113549, 1, 1, 1}}, key}))

	for name, bundle := range map[string]Bundle{
		"a key":           {good.Certificate, inPEM("RSA PRIVATE KEY", key), good.Authority},
		"a wrapped key":   {good.Certificate, inPEM("PRIVATE KEY", wrapped), good.Authority},
		"an intermediate": {slices.Concat(good.Certificate, certificateOf(9000)), good.Key, good.Authority},
		"an authority":    {good.Certificate, good.Key, slices.Concat(good.Authority, certificateOf(9000))},
	} {
		_, renewErr := RenewAuthority(bundle, "authority", now)
		for _, err := range []error{bundle.Check(now), bundle.Covers("db"), renewErr} {
			if err == nil || !strings.Contains(err.Error(), "over 8192 bits") {
				t.Errorf("%s gives %v.", name, err)
			}
		}
	}
	if hasLongNumber(must.Get(asn1.Marshal([]*big.Int{new(big.Int), modulus(8192)}))) {
		t.Error("The longest private key that is allowed is refused.")
	}
	good.Authority = slices.Concat(good.Authority, certificateOf(8192))
	if err := good.Check(now); err != nil {
		t.Errorf("The longest key that is allowed gives %v.", err)
	}
}
