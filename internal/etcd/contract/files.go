package contract

import (
	"crypto/sha256"
	"encoding/hex"

	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/workload/agentapi"
)

// Where a pod has its volumes.
const (
	DataMount  = "/data"
	FilesMount = "/run/stowage/etcd"
)

// SizeFile is beside the certificate in the Secret that the pods mount. It has the size of the largest claim, in bytes, as
// some storage shows a pod its node's whole filesystem.
const SizeFile = "size"

// Files are the contents of that Secret.
type Files struct {
	certificate.Bundle
	Size []byte
}

// ReadFiles leaves empty what is missing.
func ReadFiles(directory string) (files Files, err error) {
	files.Bundle, err = agentapi.ReadBundle(directory, map[string]*[]byte{SizeFile: &files.Size})
	return files, err
}

// Digest tells whether a pod has the files yet.
func (f Files) Digest() string {
	digest := sha256.New()
	for _, content := range [][]byte{f.Certificate, f.Authority, f.Size} {
		digest.Write(content)
	}
	return hex.EncodeToString(digest.Sum(nil)[:8])
}
