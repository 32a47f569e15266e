package webhook

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func TestAuthor(t *testing.T) {
	for options, want := range map[string]string{
		`{"fieldManager":"helm"}`:         "helm",
		`{"fieldManager":"kubectl-edit"}`: "",
		`{}`:                              "operator",
		``:                                "operator",
	} {
		var request admission.Request
		request.UserInfo.Username, request.Options.Raw = "operator", []byte(options)
		if got := author(request); got != want {
			t.Errorf("with the options %s the author is %q, want %q", options, got, want)
		}
	}
}
