package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"stowage.dev/stowage/test/must"
)

const script = "#!/bin/sh\necho ran\n"

// packed returns the archive of a program that is not executable where it was built.
func packed(t *testing.T, archive, program string, built time.Time) string {
	folder := t.TempDir()
	archive, program = filepath.Join(folder, archive), filepath.Join(folder, program)
	must.Succeed(t, os.WriteFile(program, []byte(script), 0o600))
	must.Succeed(t, os.Chtimes(program, built, built))
	must.Succeed(t, pack(archive, program, "../../LICENSE"))
	return archive
}

func TestATarUnpacksToAProgramUnderBothNames(t *testing.T) {
	folder := t.TempDir()
	must.Succeed(t, exec.Command("tar", "-xzf", packed(t, "plugin.tar.gz", "kubectl-stowage", time.Now()), "-C", folder).Run())
	for _, name := range []string{"kubectl-stowage", "kubectl_complete-stowage"} {
		if said, err := exec.Command(filepath.Join(folder, name)).Output(); string(said) != "ran\n" {
			t.Errorf("%s says %q: %v", name, said, err)
		}
	}
	_, err := os.Stat(filepath.Join(folder, "LICENSE"))
	must.Succeed(t, err)
}

func TestAZipHasTheProgramAndItsLicense(t *testing.T) {
	archive, err := zip.OpenReader(packed(t, "plugin.zip", "kubectl-stowage.exe", time.Now()))
	must.Succeed(t, err)
	defer archive.Close()
	if got, err := fs.ReadFile(archive, "kubectl-stowage.exe"); string(got) != script {
		t.Errorf("The program is %q: %v", got, err)
	}
	_, err = fs.Stat(archive, "LICENSE")
	must.Succeed(t, err)
}

func TestALaterBuildGivesTheSameBytes(t *testing.T) {
	for _, name := range []string{"plugin.tar.gz", "plugin.zip"} {
		first, err := os.ReadFile(packed(t, name, "kubectl-stowage", time.Now().Add(-time.Hour)))
		must.Succeed(t, err)
		second, err := os.ReadFile(packed(t, name, "kubectl-stowage", time.Now()))
		must.Succeed(t, err)
		if !bytes.Equal(first, second) {
			t.Errorf("%s differs.", name)
		}
	}
}
