package cli

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"stowage.dev/stowage/internal/cli/cluster"
)

const noPolicies = `{"apiVersion": "stowage.dev/v1alpha1", "kind": "VolumePolicyList", "items": []}`

// connectTo reaches a server of the test's as a user, which is given as in a kubeconfig.
func connectTo(t *testing.T, user string, answer http.HandlerFunc) cluster.Cluster {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	a := &app{IOStreams: genericiooptions.NewTestIOStreamsDiscard(), flags: genericclioptions.NewConfigFlags(true)}
	a.flags.KubeConfig = new(filepath.Join(t.TempDir(), "config"))
	err := os.WriteFile(*a.flags.KubeConfig, fmt.Appendf(nil, `
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, insecure-skip-tls-verify: true}}]
users: [{name: test, user: %s}]`, server.URL, user), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	c, err := a.connect()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAKubeconfigMayUseTheOIDCProviderAsWithKubectl(t *testing.T) {
	claims := fmt.Appendf(nil, `{"exp": %d}`, time.Now().Add(time.Hour).Unix())
	token := "e30." + base64.RawURLEncoding.EncodeToString(claims) + ".e30"
	user := `{auth-provider: {name: oidc, config: {idp-issuer-url: "https://issuer.invalid", client-id: kubectl, id-token: ` + token + `}}}`
	c := connectTo(t, user, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, noPolicies)
	})

	if _, err := c.Policies(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestAWatchOutlastsAnAnswerThatIsCutOff(t *testing.T) {
	var asked atomic.Int32
	c := connectTo(t, "{token: a}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(noPolicies)))
		if asked.Add(1) == 2 {
			fmt.Fprint(w, strings.TrimSuffix(noPolicies, "[]}"))
			return
		}
		fmt.Fprint(w, noPolicies)
	})

	err := cluster.Poll(t.Context(), time.Millisecond, func(ctx context.Context) (bool, error) {
		_, err := c.Policies(ctx)
		return asked.Load() > 2, err
	})

	if err != nil {
		t.Error(err)
	}
}
