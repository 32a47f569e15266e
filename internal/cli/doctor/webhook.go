package doctor

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/webhookcheck"
)

// Webhook is what tells whether the API server reaches it, or would.
type Webhook struct {
	// Answer is that of the operator's own check, made just now, unless that was Refused.
	Answer  report.Report
	Refused error
	// DaemonSets show the network plugin.
	DaemonSets []appsv1.DaemonSet
	Fargate    bool
}

// overlays are network plugins that, on EKS, usually give pods addresses from outside the VPC.
var overlays = []string{"calico-node", "cilium", "kube-flannel-ds", "weave-net"}

func (f Facts) webhook() Finding {
	if !f.Installed() {
		return f.foreseeWebhook()
	}
	switch answer := f.Webhook.Answer; {
	case answer.Reason == v1alpha1.ReasonReached:
		return OK.because("The API server reaches it.")
	case answer == webhookcheck.NotTried && f.otherRelease():
		return Unknown.because("The webhook that checks this is missing, and the operator's release may have none. %s", sameRelease)
	case answer.Reason == v1alpha1.ReasonWebhookUnreachable:
		return Failed.because("%s", answer.Message)
	}
	for _, policy := range f.Policies {
		switch said := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionWebhookReachable); {
		case said == nil:
		case said.Reason == v1alpha1.ReasonWebhookUnreachable:
			return Failed.because("%s", said.Message)
		case f.Operator == nil || f.Operator.Status.ReadyReplicas > 0:
			return OK.because("The API server reached it when the operator last checked.")
		}
	}
	return Unknown.because("No policy's status reports on it, and a dry run failed before it reached the webhook: %s. Pass -n with a namespace where you may create VolumePolicies.",
		report.Quote(f.Webhook.Refused))
}

func (f Facts) foreseeWebhook() Finding {
	const again = "Run this again after the install, which makes a real call."
	eks := strings.Contains(f.Kubernetes, "-eks")
	overlay := slices.IndexFunc(overlays, f.Webhook.runs)
	switch vpc := f.Webhook.runs("aws-node"); {
	case strings.Contains(f.Kubernetes, "-gke"):
		return OK.because("GKE lets its control plane reach pods on the default port, 10250, also in a private cluster. %s", again)
	case eks && overlay >= 0 && !vpc:
		return Warning.because("This is EKS with %s and no VPC CNI. If that is an overlay, the control plane has no route to pods: install with --set hostNetwork=true. %s",
			overlays[overlay], again)
	case f.Webhook.Fargate:
		return Warning.because("On Fargate the kubelet has the default port. If Stowage's pods are to run there, install with --set webhook.port=9443. %s", again)
	case eks && vpc:
		return OK.because("With the VPC CNI, EKS's control plane reaches pods on the default port, 10250, as it does the kubelets. %s", again)
	default:
		return Unknown.because("The control plane has to reach pods on port 10250, or else the chart needs hostNetwork=true. %s", again)
	}
}

// runs goes by the pods: Cilium's guide for EKS keeps aws-node, with a selector that matches no node.
func (w Webhook) runs(daemonSet string) bool {
	return slices.ContainsFunc(w.DaemonSets, func(set appsv1.DaemonSet) bool { return set.Name == daemonSet && set.Status.DesiredNumberScheduled > 0 })
}
