package contract

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"stowage.dev/stowage/internal/workload/agentapi"
	"stowage.dev/stowage/test/must"
)

// A kubelet renews a Secret's files by pointing the link ..data at another folder.
func TestFilesAreOfOneVersionOfTheSecret(t *testing.T) {
	mount := t.TempDir()
	in := func(names ...string) string { return filepath.Join(mount, filepath.Join(names...)) }
	must.Succeed(t, os.Mkdir(in("old"), 0o700), os.Mkdir(in("new"), 0o700), os.Symlink("old", in("..data")), os.Symlink("new", in("..next")))
	opened := make(chan *os.File)
	for _, name := range []string{agentapi.CertificateFile, agentapi.KeyFile} {
		// The old files are pipes, so that the renewal can come in the middle of the first read.
		must.Succeed(t, syscall.Mkfifo(in("old", name), 0o600), os.WriteFile(in("new", name), []byte("new"), 0o600), os.Symlink("..data/"+name, in(name)))
		go func() { opened <- must.Get(os.OpenFile(in("old", name), os.O_WRONLY, 0)) }()
	}
	read := make(chan Files)
	go func() { read <- must.Get(ReadFiles(mount)) }()
	first := <-opened
	must.Get(first.WriteString("old"))
	must.Succeed(t, os.Rename(in("..next"), in("..data")), first.Close())
	if files := <-read; string(files.Certificate) != "new" || string(files.Key) != "new" {
		t.Errorf("The certificate is %s, and the key %s.", files.Certificate, files.Key)
	}
}
