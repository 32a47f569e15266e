// Package webhookcheck finds out whether the API server reaches Stowage's webhooks, and if not, why.
//
// Those fail open, and so give no cause. The chart has one more, which fails closed and matches only the dry run made here.
package webhookcheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

const (
	// These two are as in the chart.
	webhookName = "check.stowage.dev"
	role        = "webhook-check"

	// answer is the webhook's. It refuses, so that no rule that comes after it has a say.
	answer = "the API server reaches Stowage"

	// beforeQuote ends the part of a message that is the same for as long as the cause is.
	beforeQuote = " The API server said: "
)

// +kubebuilder:rbac:groups=stowage.dev,resources=volumepolicies,verbs=create,namespace=stowage-system,roleName=stowage

// Ask has the API server call the webhook. It takes the right to create VolumePolicies in a namespace, and stores
// nothing. An error means that the request got no further than that, and so shows nothing.
func Ask(ctx context.Context, writer client.Writer, namespace string) (report.Report, error) {
	// It has no target, so the schema refuses it if the webhook is not called, before any validating rule can.
	invalid := &v1alpha1.VolumePolicy{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: "stowage-" + role, Labels: map[string]string{v1alpha1.RoleLabel: role},
	}}
	return judge(writer.Create(ctx, invalid, client.DryRunAll))
}

func judge(err error) (report.Report, error) {
	said := fmt.Sprint(err)
	_, failure, failed := strings.Cut(said, `failed calling webhook "`+webhookName+`": `)
	switch {
	case strings.Contains(said, answer):
		return report.Report{Reason: v1alpha1.ReasonReached}, nil
	case failed:
		failure = strings.TrimPrefix(failure, "failed to call webhook: ")
		return unreachable(remedyFor(failure) + beforeQuote + report.Quote(errors.New(failure)) + "."), nil
	case err == nil, apierrors.IsInvalid(err) && !strings.Contains(said, "admission webhook"):
		return NotTried, nil
	default:
		return report.Report{}, err
	}
}

// NotTried is the result where the API server has no such webhook.
var NotTried = unreachable("It makes no call: the MutatingWebhookConfiguration stowage is missing, or has been edited. " + restore + " it.")

func unreachable(cause string) report.Report {
	return report.Report{
		Reason:  v1alpha1.ReasonWebhookUnreachable,
		Message: "The API server does not reach Stowage's webhook, so Kubernetes refuses edits of claim templates. " + cause,
	}
}

const restore = "Run `helm upgrade` or apply install.yaml again, which restores"

// causes go by the API server's words, as it has one code for them all.
var causes = []struct {
	words  []string
	remedy string
}{
	{[]string{"Address is not allowed"}, "The control plane has no route to pods, as on EKS with an overlay network. Set the chart's hostNetwork to true."},
	{
		[]string{"certificate is valid for", "certificate is not valid for", "cannot validate certificate for"},
		"Another server answers on Stowage's port, as the kubelet does on EKS Fargate. Set the chart's webhook.port to a free one, such as 9443.",
	},
	{
		[]string{"x509:", "tls:", "root certificates"},
		"It does not accept the certificate. Stowage keeps the CA of Secret stowage-webhook in the caBundle of the MutatingWebhookConfiguration " +
			"stowage: stop whatever overwrites that, and keep any service mesh off the webhook's port. " + restore + " a deleted Secret and Stowage's RBAC permissions.",
	},
	{
		[]string{"no endpoints available", `" not found`, "no service port"},
		"Service stowage is missing, or has no Ready pod. " + restore + " it, and `kubectl describe pods -A -l app.kubernetes.io/name=stowage` " +
			"shows why a pod is not Ready.",
	},
}

func remedyFor(failure string) string {
	for _, cause := range causes {
		if slices.ContainsFunc(cause.words, func(words string) bool { return strings.Contains(failure, words) }) {
			return cause.remedy
		}
	}
	return "Let the control plane reach Stowage's pods on the chart's webhook.port, in every firewall, security group and NetworkPolicy. " +
		"A private GKE cluster lets the default, 10250, through. On EKS with an overlay network, set the chart's hostNetwork to true."
}

// SameCause reports whether two messages differ at most in the API server's words, which have addresses and times in them.
func SameCause(a, b string) bool {
	a, _, _ = strings.Cut(a, beforeQuote)
	b, _, _ = strings.Cut(b, beforeQuote)
	return a == b
}
