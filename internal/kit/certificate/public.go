package certificate

import "encoding/pem"

// PublicAuthority has only the certificates of the authorities. A file that someone has put together may hold a key too.
func (b Bundle) PublicAuthority() (public []byte) {
	for block, rest := pem.Decode(b.Authority); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			public = append(public, pem.EncodeToMemory(block)...)
		}
	}
	return public
}
