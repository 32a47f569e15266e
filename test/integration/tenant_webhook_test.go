package integration

import (
	"encoding/json"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/test/must"
)

// askWebhook goes straight to the manager, as any pod can.
func (s scene) askWebhook(index int, object client.Object) *admissionv1.AdmissionResponse {
	s.Helper()
	var hooks registrationv1.MutatingWebhookConfiguration
	must.Succeed(s, admin.Get(s.Context(), client.ObjectKey{Name: "stowage"}, &hooks))
	hook := hooks.Webhooks[index].ClientConfig
	direct, err := discovery.NewDiscoveryClientForConfig(&rest.Config{Host: *hook.URL, TLSClientConfig: rest.TLSClientConfig{CAData: hook.CABundle}})
	must.Succeed(s, err)
	sent := runtime.RawExtension{Object: object}
	review := admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Request:  &admissionv1.AdmissionRequest{Namespace: s.namespace, Object: sent, OldObject: sent},
	}
	text, err := json.Marshal(review)
	must.Succeed(s, err)
	text, err = direct.RESTClient().Post().SetHeader("Content-Type", "application/json").Body(text).DoRaw(s.Context())
	must.Succeed(s, err)
	must.Succeed(s, json.Unmarshal(text, &review))
	return review.Response
}

func TestTenantsOwnCallOfAWebhookParsesNoAbsurdQuantity(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), growing().Paused())
	for size, sane := range map[string]bool{"1Gi": true, "1e999": false} {
		set, claim := statefulSet().Build(), claimTemplate("data-db-1", size)
		set.Namespace = s.namespace
		set.Spec.Template.Spec.Overhead = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(size)}
		if answer := s.askWebhook(0, set); answer.Allowed != sane {
			t.Errorf("A set with %s gets %+v.", size, answer)
		}
		set.Name = "untargeted"
		if answer := s.askWebhook(0, set); !answer.Allowed {
			t.Errorf("A set with %s and no policy gets %+v.", size, answer)
		}
		if answer := s.askWebhook(1, &claim); !answer.Allowed || (len(answer.Patch) > 0) != sane {
			t.Errorf("A claim of %s gets %+v.", size, answer)
		}
	}
}
