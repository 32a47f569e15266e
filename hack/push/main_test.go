package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"stowage.dev/stowage/test/must"
)

const password = "sesame"

var asOwner = remote.WithAuth(&authn.Basic{Username: "owner", Password: password})

// loggedIn starts a registry on loopback that wants a password, stores one as docker login does, and returns a tag there.
func loggedIn(t *testing.T, stored string) name.Tag {
	open := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		open.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	host, folder := server.Listener.Addr().String(), t.TempDir()
	config := fmt.Appendf(nil, `{"auths": {%q: {"username": "owner", "password": %q}}}`, host, stored)
	must.Succeed(t, os.WriteFile(filepath.Join(folder, "config.json"), config, 0o600))
	t.Setenv("DOCKER_CONFIG", folder)
	tag, err := name.NewTag(host + "/team/stowage:1.2.3")
	must.Succeed(t, err)
	return tag
}

// archiveFor returns an image's archive and its ID.
func archiveFor(t *testing.T, tag name.Tag, architecture string) (string, v1.Hash) {
	image, err := random.Image(1024, 1)
	must.Succeed(t, err)
	config, err := image.ConfigFile()
	must.Succeed(t, err)
	config.OS, config.Architecture = "linux", architecture
	image, err = mutate.ConfigFile(image, config)
	must.Succeed(t, err)
	id, err := image.ConfigName()
	must.Succeed(t, err)
	path := filepath.Join(t.TempDir(), "image.tar")
	must.Succeed(t, tarball.WriteToFile(path, tag, image))
	return path, id
}

func TestEachPlatformPullsItsOwnImage(t *testing.T) {
	tag := loggedIn(t, password)
	amd, amdID := archiveFor(t, tag, "amd64")
	arm, armID := archiveFor(t, tag, "arm64")

	digest, err := push(tag.String(), []string{amd, arm})
	must.Succeed(t, err)

	for architecture, want := range map[string]v1.Hash{"amd64": amdID, "arm64": armID} {
		for _, reference := range []name.Reference{tag, tag.Digest(digest.String())} {
			image, err := remote.Image(reference, asOwner, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
			must.Succeed(t, err)
			must.Succeed(t, validate.Image(image))
			if got, err := image.ConfigName(); got != want {
				t.Errorf("%s gives %s the image %s (%v), want %s.", reference, architecture, got, err, want)
			}
		}
	}
}

func TestAFailedPushLeavesNoTag(t *testing.T) {
	for name, c := range map[string]struct {
		password string
		more     []string
		says     string
	}{
		"a wrong password":       {"guess", nil, "401"},
		"a file that's no image": {password, []string{"main.go"}, "main.go"},
	} {
		t.Run(name, func(t *testing.T) {
			tag := loggedIn(t, c.password)
			archive, _ := archiveFor(t, tag, "amd64")
			if _, err := push(tag.String(), append([]string{archive}, c.more...)); err == nil || !strings.Contains(err.Error(), c.says) {
				t.Errorf("Got %v, want an error with %q.", err, c.says)
			}
			if _, err := remote.Head(tag, asOwner); err == nil {
				t.Error("The tag exists.")
			}
		})
	}
}
