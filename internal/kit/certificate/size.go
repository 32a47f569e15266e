package certificate

import (
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"strings"
)

// maxKeyBits is also the most that Go's TLS takes from a peer. A Secret has room for an RSA key that takes hours to check.
const maxKeyBits = 8192

// Pair parses the certificate and its key, unless the bundle has a key that is too long to compute with.
func (b Bundle) Pair() (tls.Certificate, error) {
	for _, text := range [][]byte{b.Certificate, b.Key, b.Authority} {
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if tooLong(block) {
				return tls.Certificate{}, fmt.Errorf("it has a key of over %d bits", maxKeyBits)
			}
		}
	}
	return tls.X509KeyPair(b.Certificate, b.Key)
}

// tooLong leaves a damaged block for the real parser to name.
func tooLong(block *pem.Block) bool {
	if strings.HasSuffix(block.Type, "PRIVATE KEY") {
		return hasLongNumber(block.Bytes)
	}
	parsed, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return false
	}
	key, isRSA := parsed.PublicKey.(*rsa.PublicKey)
	return isRSA && key.N.BitLen() > maxKeyBits
}

// hasLongNumber looks at a private key's encoding, as parsing one already computes with it.
func hasLongNumber(key []byte) bool {
	var pkcs8 struct {
		Version   int
		Algorithm asn1.RawValue
		Key       []byte
	}
	if _, err := asn1.Unmarshal(key, &pkcs8); err == nil {
		key = pkcs8.Key
	}
	var numbers, number asn1.RawValue
	_, err := asn1.Unmarshal(key, &numbers)
	for rest := numbers.Bytes; err == nil; {
		// One more byte is for the sign.
		if rest, err = asn1.Unmarshal(rest, &number); err == nil && len(number.Bytes) > maxKeyBits/8+1 {
			return true
		}
	}
	return false
}
