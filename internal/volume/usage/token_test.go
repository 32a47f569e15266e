package usage

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/rest"

	"stowage.dev/stowage/test/must"
)

// issuing is an API server that gives the operator the tokens issued-1, issued-2 and so on, while it is up.
func issuing(t *testing.T, up *atomic.Bool) *rest.Config {
	var issued atomic.Int64
	server := serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if !up.Load() || r.Header.Get("Authorization") != "Bearer token" || r.URL.Path != "/api/v1/namespaces/own/serviceaccounts/stowage-statistics/token" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		var request authenticationv1.TokenRequest
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil || *request.Spec.ExpirationSeconds != 600 {
			t.Errorf("asked for %+v: %v", request, err)
		}
		request.Status.Token = fmt.Sprint("issued-", issued.Add(1))
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(request)
	})
	cluster := clusterWith(authorityOf(server))
	cluster.Host, cluster.ContentType = server.URL, "application/json"
	return cluster
}

func TestAnUncheckedKubeletNeverGetsTheOperatorsToken(t *testing.T) {
	for _, issues := range []bool{true, false} {
		var up atomic.Bool
		up.Store(issues)
		server := serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
			if got := r.Header.Values("Authorization"); len(got) != 1 || got[0] != "Bearer issued-1" {
				t.Errorf("the kubelet got %q", got)
			}
			_ = json.NewEncoder(w).Encode(summaryOf(volume("data", time.Now(), 1)))
		})
		readings := firstReadings(t, monitorOf(t, Config{KubeletPort: portOf(server), InsecureSkipVerify: true, Namespace: "own"}, issuing(t, &up)))
		if issues {
			expectUsed(t, readings, 1)
		} else {
			expectProblem(t, readings, "ServiceAccount stowage-statistics")
		}
	}
}

func TestWhenTheTokenIsRenewed(t *testing.T) {
	var up atomic.Bool
	source, err := newStatisticsToken(issuing(t, &up), "own")
	must.Succeed(t, err)
	for _, step := range []struct {
		seconds int
		up      bool
		want    string
	}{
		{0, false, ""}, {1, true, ""}, {10, true, "issued-1"}, {309, true, "issued-1"}, {310, true, "issued-2"},
		{610, false, "issued-2"}, {909, false, "issued-2"}, {910, false, ""}, {920, true, "issued-3"},
	} {
		up.Store(step.up)
		if got, err := source.get(t.Context(), epoch.Add(time.Duration(step.seconds)*time.Second)); got != step.want || (err != nil) != (got == "") {
			t.Errorf("%+v: got %q and %v", step, got, err)
		}
	}
}
