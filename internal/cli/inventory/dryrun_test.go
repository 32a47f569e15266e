package inventory

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"stowage.dev/stowage/internal/cli/cluster"
)

func TestWhatTheAnswerToADryRunMeans(t *testing.T) {
	for name, c := range map[string]struct {
		code            int
		status          string
		refusal, caveat string
	}{
		"the webhook is not heard": {422, `"reason": "Invalid", "details": {"causes": [{"field": "spec"}]}`, "webhook did not handle it", ""},
		"another field is wrong":   {422, `"reason": "Invalid", "message": "no image", "details": {"causes": [{"field": "spec.template"}]}`, "no image", ""},
		"a rule of the cluster":    {403, `"reason": "Forbidden", "message": "it needs a team"`, "it needs a team", ""},
		"the user may not":         {403, `"reason": "Forbidden", "message": "db is forbidden: User a cannot update"`, "", "You may not write"},
		"a proxy lets only reads":  {403, "", "", "You may not write"},
		"a webhook has no dry run": {400, `"reason": "BadRequest", "message": "admission webhook \"old\" does not support dry run"`, "", "No dry run could"},
		"another webhook is down":  {500, `"reason": "InternalError", "message": "failed calling webhook"`, "", "failed calling webhook"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if r.URL.Query().Get("dryRun") != metav1.DryRunAll {
				t.Errorf("%s %s is no dry run.", r.Method, r.URL)
			}
			if c.status == "" {
				http.Error(w, http.StatusText(c.code), c.code)
				return
			}
			w.WriteHeader(c.code)
			fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d, %s}`, c.code, c.status)
		}))
		t.Cleanup(server.Close)
		connected, err := cluster.New(&rest.Config{Host: server.URL}, "shop", "")
		if err != nil {
			t.Fatal(err)
		}
		sent := appliedSet{request: &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}, editsTemplates: true}

		err = sent.dryRun(t.Context(), connected, true)

		if err != nil || (sent.refusal != nil) != (c.refusal != "") || !strings.Contains(fmt.Sprint(sent.refusal, sent.caveats), c.refusal+c.caveat) {
			t.Errorf("If %s, it gives %v, the refusal %v and the caveats %q.", name, err, sent.refusal, sent.caveats)
		}
	}
}
