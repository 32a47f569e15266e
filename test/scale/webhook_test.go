//go:build bench

package scale

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"runtime/debug"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/test/must"
)

// calls are made one after another, in turn for each set.
const calls = 1000

const setWebhook = "statefulsets.stowage.dev"

// measureWebhooks needs templates that are stale, so that both webhooks have something to change.
func (f *fleet) measureWebhooks(manager *process) {
	dryRun := func(patch client.Patch) func(int) func() {
		return func(i int) func() {
			return func() {
				must.Succeed(f, f.admin.Patch(f.Context(), &appsv1.StatefulSet{ObjectMeta: target(i)}, patch, client.DryRunAll))
			}
		}
	}
	before := f.webhookCalls(setWebhook)
	f.latency(manager, "update-without-webhook", dryRun(merge(`{"spec": {"replicas": 4, "template": {"metadata": {"annotations": {"restarted": "now"}}}}}`)))
	if called := f.report(f.webhookCalls(setWebhook)-before, "calls/update-without-webhook"); called != 0 {
		f.Errorf("Updates that leave the templates alone called the webhook %v times.", called)
	}
	f.latency(manager, "update-with-webhook", dryRun(resizeTemplate("9Gi")))
	if called := f.webhookCalls(setWebhook) - before; called != calls {
		f.Errorf("%d edits of a template called the webhook %v times.", calls, called)
	}

	authority, err := cert.NewPoolFromBytes(f.webhooks().Webhooks[0].ClientConfig.CABundle)
	must.Succeed(f, err)
	direct := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority, ServerName: release + "." + operatorNamespace + ".svc"}}}
	defer direct.CloseIdleConnections()
	f.latency(manager, "set-webhook", func(i int) func() {
		stored := f.liveSet(i)
		edited := stored.DeepCopy()
		edited.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse("9Gi")
		return f.review(direct, "/statefulsets", admissionv1.AdmissionRequest{
			Namespace: stored.Namespace, Operation: admissionv1.Update, Object: runtime.RawExtension{Object: edited}, OldObject: runtime.RawExtension{Object: stored},
		})
	})
	f.latency(manager, "claim-webhook", func(i int) func() {
		set := f.liveSet(i)
		claim := &set.Spec.VolumeClaimTemplates[0]
		claim.Namespace, claim.Name = set.Namespace, statefulset.ClaimName(volume, podName(set.Name, replicas))
		return f.review(direct, "/claims", admissionv1.AdmissionRequest{Namespace: set.Namespace, Operation: admissionv1.Create, Object: runtime.RawExtension{Object: claim}})
	})
}

func (f *fleet) liveSet(i int) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{ObjectMeta: target(i)}
	must.Succeed(f, f.admin.Get(f.Context(), client.ObjectKeyFromObject(set), set))
	set.TypeMeta = metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"}
	return set
}

// review prepares a call as the API server makes it. A webhook that fails open answers with no patch.
func (f *fleet) review(direct *http.Client, path string, request admissionv1.AdmissionRequest) func() {
	review := admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Request: &request}
	body, err := json.Marshal(review)
	must.Succeed(f, err)
	return func() {
		answer, err := bodyOf(direct.Post("https://"+loopback(f.webhookPort)+path, "application/json", bytes.NewReader(body)))
		must.Succeed(f, err)
		must.Succeed(f, json.Unmarshal(answer, &review))
		if review.Response == nil || len(review.Response.Patch) == 0 {
			f.Fatalf("The webhook %s changed nothing: %s", path, answer)
		}
	}
}

// latency times the calls that prepare returns, each for a set. Meanwhile this program prepares nothing and collects no
// garbage, as either would take the cores from the manager.
func (f *fleet) latency(manager *process, name string, prepare func(set int) (call func())) {
	var prepared []func()
	for i := range calls {
		prepared = append(prepared, prepare(i%f.sets))
	}
	finish, before := manager.profile(name), manager.effort()
	defer finish()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var milliseconds []float64
	for _, call := range prepared {
		start := time.Now()
		call()
		milliseconds = append(milliseconds, time.Since(start).Seconds()*1000)
	}
	after := manager.effort()
	f.report((after.cpuSeconds-before.cpuSeconds)*1000/calls, "cpu-ms-each/"+name)
	f.report((after.allocatedBytes-before.allocatedBytes)/1024/calls, "KiB-allocated-each/"+name)
	slices.Sort(milliseconds)
	f.report(milliseconds[calls/2], fmt.Sprint("p50-ms/", name))
	f.report(milliseconds[calls*99/100], fmt.Sprint("p99-ms/", name))
}

// webhookCalls is the API server's own count.
func (f *fleet) webhookCalls(name string) float64 {
	admin, err := rest.HTTPClientFor(f.config)
	must.Succeed(f, err)
	server, _, err := rest.DefaultServerUrlFor(f.config)
	must.Succeed(f, err)
	metrics, err := bodyOf(admin.Get(server.JoinPath("metrics").String()))
	must.Succeed(f, err)
	return f.sum(metrics, "apiserver_admission_webhook_request_total", name)
}
