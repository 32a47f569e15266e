//go:build soak

package release

import (
	"io"
	"log"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"stowage.dev/stowage/test/must"
)

// Only this machine's platform can be run, and each other one takes minutes to compile.
const (
	platform = "linux/" + runtime.GOARCH
	suffix   = "linux-" + runtime.GOARCH
)

func TestSoakInstallFromTheFilesOfARelease(t *testing.T) {
	const (
		version = "1.2.3-rc.1"
		chart   = "stowage-" + version + ".tgz"
		image   = "stowage-image-" + version + "-" + suffix + ".tar"
		plugin  = "kubectl-stowage-" + version + "-" + suffix + ".tar.gz"
	)
	maintainer := newStranger(t)
	maintainer.clone()
	maintainer.run("mkdir", "stowage/dist")
	maintainer.run("touch", "stowage/dist/stowage-1.0.0.tgz") // of an earlier release
	maintainer.run("make", "-C", "stowage", "dist", "VERSION="+version, "REGISTRY=lab.test/team", "IMAGE_PLATFORMS="+platform, "PLUGIN_PLATFORMS="+platform)
	if changed := maintainer.run("git", "-C", "stowage", "status", "--porcelain"); changed != "" {
		t.Errorf("It changed the checkout:\n%s", changed)
	}
	maintainer.run("mv", "stowage/dist", "published")
	maintainer.run("rm", "-rf", "stowage")

	files := []string{"crds.yaml", "install.yaml", chart, image, plugin}
	wantNames(t, maintainer.run("ls", "published"), append(files, "checksums.txt", "stowage-image.tar"))
	if listed := maintainer.run("tar", "-tzf", "published/"+chart); !strings.Contains(listed, "stowage/values.schema.json") {
		t.Errorf("The chart has no schema:\n%s", listed)
	}

	for way, install := range map[string]string{
		"manifests": "kubectl apply --server-side -f crds.yaml -f install.yaml",
		"chart":     "helm install stowage " + chart + " -n stowage-system --create-namespace",
	} {
		t.Run(way, func(t *testing.T) {
			s := newStranger(t)
			must.Succeed(t, os.CopyFS(s.folder, os.DirFS(maintainer.folder+"/published")))
			wantNames(t, strings.ReplaceAll(s.run("sha256sum", "--check", "checksums.txt"), ": OK", ""), files)
			s.run("tar", "-xzf", plugin)
			s.startCluster(image)
			s.enter(install)
			s.growVolume(version, "lab.test/team/stowage:"+version)
		})
	}
}

func wantNames(t *testing.T, listed string, want []string) {
	t.Helper()
	if got := slices.Sorted(strings.FieldsSeq(listed)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("Got the files %s, want %s.", got, want)
	}
}

func TestSoakInstallFromAClone(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	team := server.Listener.Addr().String() + "/team"
	s := newStranger(t)
	s.clone()
	s.run("make", "-C", "stowage", "push", "build", "REGISTRY="+team, "IMAGE_PLATFORMS="+platform)
	s.run("cp", "-P", "stowage/bin/kubectl-stowage", "stowage/bin/kubectl_complete-stowage", ".")

	// The node has no route to the registry, so the test pulls for it.
	tag, err := name.NewTag(team + "/stowage:dev")
	must.Succeed(t, err)
	image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	must.Succeed(t, err)
	must.Succeed(t, tarball.WriteToFile(s.folder+"/pulled.tar", tag, image))
	s.startCluster("pulled.tar")

	s.enter("helm install stowage stowage/charts/stowage -n stowage-system --create-namespace --set image.repository=" + team + "/stowage")
	s.growVolume("dev", tag.String())
}
