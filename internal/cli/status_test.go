package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestStatusWhereTheValkeyKindsAreAbsent(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/volumepolicies") {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"apiVersion": "stowage.dev/v1alpha1", "kind": "VolumePolicyList", "items": [{"metadata": {"name": "db"},
			"status": {"conditions": [{"type": "Ready", "status": "True", "reason": "Satisfied"}]}}]}`)
	}))
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(kubeconfig, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{"status": "db: Ready.", "status db": "db: Ready.", "status vkc/db": `no ValkeyCluster "db"`} {
		streams, _, out, errOut := genericiooptions.NewTestIOStreams()
		Run(t.Context(), "test", append(strings.Fields(line), "--kubeconfig="+kubeconfig, "--server="+server.URL, "--namespace=shop"), streams)
		if got := out.String() + errOut.String(); !strings.Contains(got, want) {
			t.Errorf("%s prints %q, want %q", line, got, want)
		}
	}
}
