//go:build soak

package release

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"stowage.dev/stowage/test/must"
)

// stranger works in a folder outside the checkout, which is also first on their PATH.
type stranger struct {
	*testing.T
	folder string
	// lab is the script that runs their cluster. It is all that they have of the checkout.
	lab string
}

func newStranger(t *testing.T) stranger {
	lab, err := filepath.Abs(root + "/test/lab/lab")
	must.Succeed(t, err)
	return stranger{t, t.TempDir(), lab}
}

func (s stranger) try(program string, args ...string) (string, error) {
	command := exec.Command(program, args...)
	command.Dir = s.folder
	// Nothing that was given to the make that runs this test reaches theirs.
	command.Env = append(os.Environ(), "MAKEFLAGS=", "VERSION=dev", "REGISTRY=",
		"PATH="+s.folder+":"+os.Getenv("PATH"), "LAB_NAME=release-"+strconv.Itoa(os.Getpid()))
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, output)
	}
	return string(output), err
}

func (s stranger) run(program string, args ...string) string {
	s.Helper()
	output, err := s.try(program, args...)
	must.Succeed(s.T, err)
	return output
}

// clone makes the folder stowage, with the last commit and no history.
func (s stranger) clone() {
	checkout, err := filepath.Abs(root)
	must.Succeed(s.T, err)
	s.run("git", "clone", "--depth", "1", "file://"+checkout, "stowage")
}

// startCluster makes one that has never seen Stowage, and has an image on its node.
func (s stranger) startCluster(image string) {
	s.Cleanup(func() {
		if s.Failed() {
			seen, _ := s.try(s.lab, "run", "kubectl", "get", "pods,persistentvolumeclaims,events", "--all-namespaces")
			s.Log(seen)
		}
		s.run(s.lab, "down")
	})
	s.run(s.lab, "up", "1")
	s.run(s.lab, "load", image)
}

// enter runs a command line, with no quotes in it, against the cluster.
func (s stranger) enter(line string) string {
	s.Helper()
	return s.run(s.lab, append([]string{"run"}, strings.Fields(line)...)...)
}

// growVolume edits the size in a StatefulSet's manifest, and checks it with the plugin and in the pod.
func (s stranger) growVolume(version, image string) {
	s.enter("kubectl -n stowage-system rollout status deployment/stowage --timeout 5m")
	want := fmt.Sprintf("Client:   %s\nOperator: %[1]s (%s,", version, image)
	if got := s.enter("kubectl stowage version"); !strings.HasPrefix(got, want) {
		s.Errorf("The versions are\n%s\nwant\n%s", got, want)
	}
	manifest, err := os.ReadFile("testdata/db.yaml")
	must.Succeed(s.T, err)
	declare := func(size string) {
		must.Succeed(s.T, os.WriteFile(s.folder+"/db.yaml", []byte(strings.Replace(string(manifest), "320Mi", size, 1)), 0o600))
	}
	mebibytes := func() int {
		size, err := strconv.Atoi(strings.Fields(strings.Split(s.enter("kubectl exec db-0 -- df -Pm /data"), "\n")[1])[1])
		must.Succeed(s.T, err)
		return size
	}
	const identity = "kubectl get pod db-0 -o jsonpath={.metadata.uid},{.status.containerStatuses[0].restartCount}"

	declare("320Mi")
	s.enter("kubectl apply -f db.yaml")
	s.enter("kubectl rollout status statefulset/db --timeout 5m")
	s.enter("kubectl stowage wait db --timeout 5m")
	s.enter("kubectl exec db-0 -- cp /bin/busybox /data/kept")
	size, pod := mebibytes(), s.enter(identity)

	declare("640Mi")
	s.awaitWebhook()
	s.enter("kubectl apply -f db.yaml")
	s.enter("kubectl stowage wait db --timeout 5m")

	if grown := mebibytes(); grown < size+300 {
		s.Errorf("The filesystem went from %d to %d MiB.", size, grown)
	}
	if now := s.enter(identity); now != pod {
		s.Errorf("The pod and its restarts went from %s to %s.", pod, now)
	}
	s.enter("kubectl exec db-0 -- cmp /bin/busybox /data/kept")
}

// awaitWebhook allows for the moments that a new Service takes to be routed.
func (s stranger) awaitWebhook() {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Second) {
		if _, err := s.try(s.lab, "run", "kubectl", "apply", "--dry-run=server", "-f", "db.yaml"); err == nil {
			return
		} else if time.Now().After(deadline) {
			s.Fatal(err)
		}
	}
}
