package chart

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli"
	"stowage.dev/stowage/internal/webhookcheck"
	"stowage.dev/stowage/test/must"
)

// awaitVerdict waits until every policy and the metric have it. No words stand for an answer.
func (r *release) awaitVerdict(words ...string) {
	r.Helper()
	must.Eventually(r, func() error {
		for _, namespace := range []string{shop, billing} {
			said := meta.FindStatusCondition(get[v1alpha1.VolumePolicy](r, namespace, "db").Status.Conditions, v1alpha1.ConditionWebhookReachable)
			if said == nil || (said.Status == metav1.ConditionTrue) != (len(words) == 0) {
				return fmt.Errorf("the policy in %s says %+v", namespace, said)
			}
			if err := checkWords(said.Message, words...); err != nil {
				return err
			}
		}
		if got, found := r.metric("stowage_webhook_reachable"); !found || (got == 1) != (len(words) == 0) {
			return fmt.Errorf("the metric is %d, if it is there: %t", got, found)
		}
		return nil
	})
}

func checkWords(text string, words ...string) error {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return fmt.Errorf("there is no %q in:\n%s", word, text)
		}
	}
	return nil
}

func (r *release) metric(series string) (value int, found bool) {
	response, err := http.Get("http://" + r.replica.metrics + "/metrics")
	if err != nil {
		return 0, false
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must.Succeed(r, err)
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (\d+)$`).FindSubmatch(text)
	if match == nil {
		return 0, false
	}
	value, err = strconv.Atoi(string(match[1]))
	return value, err == nil
}

// plugin runs a command line as a user, or as an administrator, and requires its exit code and some words.
func (r *release) plugin(user, line string, code int, words ...string) string {
	r.Helper()
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	if got := cli.Run(r.Context(), "dev", append(strings.Fields(line), "--kubeconfig="+r.kubeconfig(user)), streams); got != code {
		r.Fatalf("%s exits with %d, want %d:\n%s%s", line, got, code, out, errOut)
	}
	must.Succeed(r, checkWords(out.String(), words...))
	return out.String()
}

func (r *release) reportsOutages() {
	r.awaitVerdict()

	r.service.route("")
	r.awaitVerdict("firewall", "hostNetwork", "The API server said: Post")
	r.plugin("", "status db -n "+shop, 0, "Webhook:", "firewall")
	must.Eventually(r, func() error {
		var events eventsv1.EventList
		must.Succeed(r, server.Admin.List(r.Context(), &events, client.InNamespace(shop), client.MatchingFields{"reason": v1alpha1.ReasonWebhookUnreachable}))
		if len(events.Items) == 0 {
			return fmt.Errorf("there is no event %s", v1alpha1.ReasonWebhookUnreachable)
		}
		return nil
	})
	r.growsWithoutTheWebhook()
	r.service.route(r.replica.webhook)
	r.awaitVerdict()

	restore := r.revoke("update", "admissionregistration.k8s.io", "mutatingwebhookconfigurations")
	r.editWebhooks(func(hook *admissionv1.MutatingWebhook) { hook.ClientConfig.CABundle = server.Config.CAData })
	r.awaitVerdict("caBundle", "unknown authority")
	restore()
	r.awaitVerdict()

	configuration := get[admissionv1.MutatingWebhookConfiguration](r, "", "stowage")
	must.Succeed(r, server.Admin.Delete(r.Context(), configuration))
	r.awaitVerdict("MutatingWebhookConfiguration stowage is missing")
	configuration.ResourceVersion = ""
	must.Succeed(r, server.Admin.Create(r.Context(), configuration))
	r.awaitVerdict()
}

func (r *release) growsWithoutTheWebhook() {
	ctx := r.Context()
	must.Succeed(r, server.Admin.Create(ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "fast"}, Provisioner: "fast.example.com", AllowVolumeExpansion: new(true),
	}))
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "data-db-0"}, Spec: claimSpec("1Gi")}
	claim.Spec.VolumeName = "volume"
	must.Succeed(r, server.Admin.Create(ctx, claim))
	claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: claim.Spec.Resources.Requests}
	must.Succeed(r, server.Admin.Status().Update(ctx, claim))

	edit(r, shop, "db", func(policy *v1alpha1.VolumePolicy) {
		policy.Spec.Volumes = []v1alpha1.Volume{{Name: "data", Size: new(resource.MustParse("2Gi"))}}
	})

	must.Eventually(r, func() error {
		if claim = get[corev1.PersistentVolumeClaim](r, shop, claim.Name); claim.Spec.Resources.Requests.Storage().String() != "2Gi" {
			return fmt.Errorf("the claim does not grow: %+v", get[v1alpha1.VolumePolicy](r, shop, "db").Status)
		}
		return nil
	})
}

// restartsQuietly does so once while all is well, and once in an outage that the new leader hears of in other words.
func (r *release) restartsQuietly() {
	restart := func(meanwhile func(), verdict ...string) {
		before := get[v1alpha1.VolumePolicy](r, billing, "db")
		r.replica.stop()
		r.replica = r.startReplica()
		meanwhile()
		r.awaitVerdict(verdict...)
		// The first pass may be from before the verdict. The status of a new policy is from after it.
		marker := policyOfDB(shop)
		marker.Name, marker.Spec.Target.StatefulSet = "marker", "none"
		must.Succeed(r, server.Admin.Create(r.Context(), marker))
		must.Eventually(r, func() error {
			depth, _ := r.metric(`workqueue_depth{controller="volumepolicy",name="volumepolicy",priority="0"}`)
			if depth > 0 || get[v1alpha1.VolumePolicy](r, shop, marker.Name).Status.ObservedGeneration == 0 {
				return fmt.Errorf("the new policy has no status, or %d others wait", depth)
			}
			return nil
		})
		must.Succeed(r, server.Admin.Delete(r.Context(), marker))
		if after := get[v1alpha1.VolumePolicy](r, billing, "db"); after.ResourceVersion != before.ResourceVersion {
			r.Errorf("The status went from %+v to %+v.", before.Status, after.Status)
		}
	}
	restart(func() { r.service.route(r.replica.webhook) })

	r.service.route("")
	r.awaitVerdict("firewall")
	closed := int32(r.freePort())
	restart(func() {
		r.editWebhooks(func(hook *admissionv1.MutatingWebhook) { hook.ClientConfig.Service.Port = &closed })
	}, "firewall")
}

func (r *release) blocksNothing() {
	r.replica.stop()
	if verdict, err := webhookcheck.Ask(r.Context(), server.Admin, shop); err != nil || !strings.Contains(verdict.Message, "connection refused") {
		r.Fatalf("The check's webhook should fail now: %+v, %v", verdict, err)
	}
	for _, namespace := range []string{own, shop, outside} {
		policy := policyOfDB(namespace)
		policy.Name = "stowage-webhook-check"
		must.Succeed(r, server.Admin.Create(r.Context(), policy.DeepCopy(), client.DryRunAll))
		policy.Labels = map[string]string{v1alpha1.RoleLabel: "webhook-check"}
		must.Succeed(r, server.Admin.Create(r.Context(), policy))
		must.Succeed(r, server.Admin.Delete(r.Context(), policy))
	}
}
