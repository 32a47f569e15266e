package agentapi

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"stowage.dev/stowage/internal/kit/certificate"
)

// The files of a certificate in a mounted Secret.
const (
	CertificateFile = "tls.crt"
	KeyFile         = "tls.key"
	AuthorityFile   = "ca.crt"
)

// ReadBundle reads the certificate in a mounted Secret, and leaves empty what is missing. All files are of one version
// of the Secret, so that the certificate matches its key. So are others, which it reads by their names.
func ReadBundle(mount string, others map[string]*[]byte) (bundle certificate.Bundle, err error) {
	files := map[string]*[]byte{CertificateFile: &bundle.Certificate, KeyFile: &bundle.Key, AuthorityFile: &bundle.Authority}
	maps.Copy(files, others)
	// A kubelet changes all the files at once, by pointing this link at another folder.
	version := func() string {
		folder, _ := os.Readlink(filepath.Join(mount, "..data")) // Other mounts have none.
		return folder
	}
	for {
		before := version()
		for name, content := range files {
			if *content, err = os.ReadFile(filepath.Join(mount, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return bundle, err
			}
		}
		if version() == before {
			return bundle, nil
		}
	}
}
