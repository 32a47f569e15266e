package manifest

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/workload"
)

type spec = v1alpha1.VaultServiceSpec

func vaultWith(edit func(*spec)) *v1alpha1.VaultService {
	vault := &v1alpha1.VaultService{Spec: spec{Nodes: 3, Config: "ui = true", TLS: &v1alpha1.TLS{}}}
	vault.Name, vault.Namespace = "vault", "shop"
	edit(&vault.Spec)
	return vault
}

func full(s *spec) {
	s.PodOptions = v1alpha1.PodOptions{
		Image: "vault:1", ServiceAccountName: "vault", TerminationGracePeriodSeconds: new(int64(2)),
		Resources:                 corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}},
		SecurityContext:           &corev1.PodSecurityContext{RunAsUser: new(int64(100))},
		ImagePullSecrets:          []corev1.LocalObjectReference{{Name: "pull"}},
		TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{MaxSkew: 2, TopologyKey: "rack"}},
		PodTemplate:               &runtime.RawExtension{Raw: []byte(`{"spec":{"priorityClassName":"high"}}`)},
	}
}

// If this fails, an upgrade of the operator would restart, and so seal, every Vault.
func TestRevisionStaysTheSame(t *testing.T) {
	if got := Revision(vaultWith(full)); got != "68a5d0281d73e4e4" {
		t.Errorf("It is %s.", got)
	}
}

func TestWhatTakesANewPod(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*spec)
		want bool
	}{
		"the config":          {func(s *spec) { s.Config = "ui = false" }, true},
		"the image":           {func(s *spec) { s.Image = "vault:2" }, true},
		"TLS turned off":      {func(s *spec) { s.TLS.Enabled = new(false) }, true},
		"other line ends":     {func(s *spec) { s.Config += "\r\n" }, false},
		"another certificate": {func(s *spec) { s.TLS.SecretName = "own" }, false},
		"more nodes":          {func(s *spec) { s.Nodes = 5 }, false},
		"unsealing":           {func(s *spec) { s.Unseal = &v1alpha1.VaultUnseal{} }, false},
		"etcd":                {func(s *spec) { s.Etcd.Members, s.Etcd.Image = 5, "etcd:2" }, false},
	} {
		if got := Revision(vaultWith(c.edit)) != Revision(vaultWith(func(*spec) {})); got != c.want {
			t.Errorf("%s: got %t.", name, got)
		}
	}
}

func TestPodHasEveryOption(t *testing.T) {
	template, err := PodTemplate(vaultWith(full), workload.Platform{AgentImage: "stowage"})
	if err != nil {
		t.Fatal(err)
	}
	pod, server := template.Spec, template.Spec.Containers[0]
	for option, has := range map[string]bool{
		"image":                         server.Image == "vault:1",
		"serviceAccountName":            pod.ServiceAccountName == "vault" && *pod.AutomountServiceAccountToken,
		"terminationGracePeriodSeconds": *pod.TerminationGracePeriodSeconds == 2 && slices.Contains(server.Args, "--drain=1s"),
		"resources":                     server.Resources.Limits.Memory().String() == "1Gi",
		"securityContext":               *pod.SecurityContext.RunAsUser == 100,
		"imagePullSecrets":              pod.ImagePullSecrets[0].Name == "pull",
		"topologySpreadConstraints":     pod.TopologySpreadConstraints[0].TopologyKey == "rack",
		"podTemplate":                   pod.PriorityClassName == "high",
	} {
		if !has {
			t.Errorf("The pod lacks %s.", option)
		}
	}
	if server.LivenessProbe != nil {
		t.Error("A liveness probe would seal Vault while etcd is away.")
	}
}

func TestListenerCertificateHasToBeValidNow(t *testing.T) {
	now := time.Now()
	authority, err := certificate.RenewAuthority(certificate.Bundle{}, "test", now)
	if err != nil {
		t.Fatal(err)
	}
	bundle, err := certificate.Renew(certificate.Bundle{}, authority, []string{"vault"}, time.Hour, now)
	if err != nil || CheckListener(bundle, now) != nil {
		t.Fatal(err, CheckListener(bundle, now))
	}
	for _, off := range []time.Duration{-2 * time.Hour, 2 * time.Hour} {
		if err := CheckListener(bundle, now.Add(off)); err == nil || !strings.Contains(err.Error(), "valid only from") {
			t.Errorf("After %s: %v.", off, err)
		}
	}
}
