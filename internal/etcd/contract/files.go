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

// The files of the Secret that the pods mount.
const (
	CertificateFile = "tls.crt"
	KeyFile         = "tls.key"
	AuthorityFile   = "ca.crt"
	// SizeFile has the size of the largest claim, in bytes. Some storage shows a pod its node's whole filesystem.
	SizeFile = "size"
)

// Files are the contents of that Secret.
type Files struct {
	certificate.Bundle
	Size []byte
}

// ReadFiles leaves empty what is missing.
func ReadFiles(directory string) (Files, error) {
	var files Files
	err := agentapi.ReadFiles(directory, map[string]*[]byte{
		CertificateFile: &files.Certificate, KeyFile: &files.Key, AuthorityFile: &files.Authority, SizeFile: &files.Size,
	})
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
