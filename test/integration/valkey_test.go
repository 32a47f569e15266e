package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// firstServer is the only one of a cluster made by addValkey.
const firstServer = "db-0-0"

func disk(size string) *v1alpha1.Storage {
	return &v1alpha1.Storage{Size: new(resource.MustParse(size))}
}

// dropValkeyAtEnd stops the manager's polling of clusters that can never be Ready.
func (s scene) dropValkeyAtEnd() {
	s.Cleanup(func() {
		must.Succeed(s, admin.DeleteAllOf(context.Background(), &v1alpha1.ValkeyCluster{}, client.InNamespace(s.namespace)))
	})
}

func (s scene) addValkey(spec v1alpha1.ValkeyClusterSpec) {
	s.Helper()
	s.dropValkeyAtEnd()
	spec.Shards, spec.Replicas = 1, new(int32(0))
	s.create(&v1alpha1.ValkeyCluster{ObjectMeta: metav1.ObjectMeta{Name: db}, Spec: spec})
}

func (s scene) editValkey(change func(*v1alpha1.ValkeyClusterSpec)) {
	s.Helper()
	must.Succeed(s, edit(s, admin, get[v1alpha1.ValkeyCluster](s, db), func(cluster *v1alpha1.ValkeyCluster) { change(&cluster.Spec) }))
}

func (s scene) awaitValkey(reason string, words ...string) {
	s.Helper()
	must.Await(s, fmt.Sprintf("the cluster to say %s %q", reason, words), func() (bool, any) {
		cluster := get[v1alpha1.ValkeyCluster](s, db)
		c := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
		return c != nil && c.ObservedGeneration == cluster.Generation && c.Reason == reason && containsAll(c.Message, words...), cluster.Status
	})
}

func (s scene) awaitOnlyThePod() {
	s.Helper()
	s.awaitValkey(v1alpha1.ReasonProgressing, "Waiting for the pod of "+firstServer)
}

// awaitValkeyPasses waits until the manager has gone over the cluster some more times.
func (s scene) awaitValkeyPasses(count int) {
	s.Helper()
	passes := func() int {
		return len(managerLog.with(`"Reconciling"`, `"controller"="valkeycluster"`, `"namespace"="`+s.namespace+`"`))
	}
	before := passes()
	must.Await(s, "more passes", func() (bool, any) { return passes() > before+count, passes() })
}

func (s scene) enforceRestricted() {
	s.Helper()
	must.Succeed(s, edit(s, admin, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}, func(namespace *corev1.Namespace) {
		namespace.Labels = map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}
	}))
}

func (s scene) addSecret(name, key, value string) {
	s.Helper()
	s.create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{key: value}})
}

func appUser() []v1alpha1.ValkeyUser {
	return []v1alpha1.ValkeyUser{{Name: "app", Rules: "+@read", PasswordSecret: v1alpha1.PasswordSecret{Name: "app"}}}
}

func TestValkeyLayoutsGiveRestrictedPodsAndThenNoWrites(t *testing.T) {
	for name, c := range map[string]struct {
		data, nodeConf *v1alpha1.Storage
		claims         []string
	}{
		"one claim":  {disk("1Gi"), nil, []string{"data"}},
		"two claims": {disk("1Gi"), disk("64Mi"), []string{"data", "nodeconf"}},
		"cache":      {disk("0"), disk("64Mi"), []string{"nodeconf"}},
		"ephemeral":  {&v1alpha1.Storage{Enabled: new(false)}, nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.enforceRestricted()
			s.addValkey(v1alpha1.ValkeyClusterSpec{TLS: &v1alpha1.TLS{}, ValkeyServer: v1alpha1.ValkeyServer{
				Storage: c.data, NodeConfStorage: c.nodeConf, Exporter: &v1alpha1.ValkeyExporter{},
			}})
			s.awaitOnlyThePod()

			var template corev1.PodTemplateSpec
			var claims []string
			if set := find[appsv1.StatefulSet](s, firstServer); set == nil {
				template = get[appsv1.Deployment](s, firstServer).Spec.Template
			} else {
				template = set.Spec.Template
				for _, claim := range set.Spec.VolumeClaimTemplates {
					claims = append(claims, claim.Name)
					template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: claim.Name})
				}
			}
			if !slices.Equal(claims, c.claims) {
				t.Errorf("The claims are %q, want %q.", claims, c.claims)
			}
			must.Succeed(s, admin.Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "a"}, Spec: template.Spec}, client.DryRunAll))
			get[policyv1.PodDisruptionBudget](s, "db-0")

			// The API server's defaults must not look like a difference.
			writes := func() []call {
				return slices.DeleteFunc(managerTraffic.writesIn(s.namespace), func(c call) bool { return c.dryRun })
			}
			s.awaitValkeyPasses(3)
			before := len(writes())
			s.awaitValkeyPasses(5)
			if more := writes()[before:]; len(more) > 0 {
				t.Errorf("The manager goes on writing: %+v", more)
			}
		})
	}
}

func TestValkeyPasswordsAreOnlyInSecrets(t *testing.T) {
	s := newScene(t)
	const typed = "correct horse"
	s.addSecret("app", "password", typed)
	s.addValkey(v1alpha1.ValkeyClusterSpec{Users: appUser(), ValkeyServer: v1alpha1.ValkeyServer{Storage: disk("1Gi"), Exporter: &v1alpha1.ValkeyExporter{}}})
	s.awaitOnlyThePod()

	servers := get[corev1.Secret](s, "db-servers")
	var shared struct{ Password string }
	must.Succeed(s, json.Unmarshal(servers.Data["shared.json"], &shared))
	public, err := json.Marshal([]client.ObjectList{
		list(s, &corev1.ConfigMapList{}), list(s, &appsv1.StatefulSetList{}), list(s, &v1alpha1.ValkeyNodeList{}), list(s, &v1alpha1.ValkeyClusterList{}),
	})
	must.Succeed(s, err)
	// An empty one is in every text.
	for _, password := range []string{typed, shared.Password, string(servers.Data["exporter-password"]), string(get[corev1.Secret](s, "db-auth").Data["password"])} {
		if strings.Contains(string(public), password) || len(managerLog.with(password)) > 0 {
			t.Errorf("The password %q is shown.", password)
		}
	}
}

func TestValkeyStallsClearWithTheirCause(t *testing.T) {
	mistyped := v1alpha1.PodOptions{PodTemplate: &runtime.RawExtension{Raw: []byte(`{"spec": {"toleration": []}}`)}}
	for name, c := range map[string]struct {
		spec         v1alpha1.ValkeyClusterSpec
		cause, cure  func(scene)
		reason, word string
	}{
		"a Service of the name": {
			cause: func(s scene) {
				s.create(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: db}, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}})
			},
			reason: v1alpha1.ReasonNameTaken, word: "Service db",
			cure: func(s scene) { must.Succeed(s, admin.Delete(s.Context(), get[corev1.Service](s, db))) },
		},
		"a missing Secret": {
			spec: v1alpha1.ValkeyClusterSpec{Users: appUser()}, reason: v1alpha1.ReasonInvalidSecret, word: "Secret app does not exist",
			cure: func(s scene) { s.addSecret("app", "password", "a") },
		},
		"a password under another key": {
			spec: v1alpha1.ValkeyClusterSpec{Users: appUser()}, cause: func(s scene) { s.addSecret("app", "pass", "a") },
			reason: v1alpha1.ReasonInvalidSecret, word: "under the key password",
			cure: func(s scene) {
				s.editValkey(func(spec *v1alpha1.ValkeyClusterSpec) { spec.Users[0].PasswordSecret.Keys = []string{"pass"} })
			},
		},
		"a certificate that is none": {
			spec: v1alpha1.ValkeyClusterSpec{TLS: &v1alpha1.TLS{SecretName: "mine"}}, cause: func(s scene) { s.addSecret("mine", "tls.crt", "a") },
			reason: v1alpha1.ReasonInvalidSecret, word: "in PEM",
			cure: func(s scene) { s.editValkey(func(spec *v1alpha1.ValkeyClusterSpec) { spec.TLS.SecretName = "" }) },
		},
		"a mistyped podTemplate": {
			spec:   v1alpha1.ValkeyClusterSpec{ValkeyServer: v1alpha1.ValkeyServer{PodOptions: mistyped}},
			reason: v1alpha1.ReasonInvalidSpec, word: "spec.toleration",
			cure: func(s scene) { s.editValkey(func(spec *v1alpha1.ValkeyClusterSpec) { spec.PodTemplate = nil }) },
		},
		"a pod that Pod Security refuses": {
			spec:  v1alpha1.ValkeyClusterSpec{ValkeyServer: v1alpha1.ValkeyServer{Storage: disk("1Gi"), PodOptions: v1alpha1.PodOptions{VolumePermissions: true}}},
			cause: scene.enforceRestricted, reason: v1alpha1.ReasonRequestRefused, word: "PodSecurity",
			cure: func(s scene) { s.editValkey(func(spec *v1alpha1.ValkeyClusterSpec) { spec.VolumePermissions = false }) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			if c.cause != nil {
				c.cause(s)
			}
			s.addValkey(c.spec)
			s.awaitValkey(c.reason, c.word)
			s.awaitEvent("ValkeyCluster", c.reason)
			c.cure(s)
			s.awaitOnlyThePod()
		})
	}
}

func TestValkeyClaimsGoWithTheClusterOnlyIfAsked(t *testing.T) {
	s := newScene(t)
	s.addValkey(v1alpha1.ValkeyClusterSpec{ValkeyServer: v1alpha1.ValkeyServer{Storage: disk("1Gi")}})
	s.awaitOnlyThePod()
	template := get[appsv1.StatefulSet](s, firstServer).Spec.VolumeClaimTemplates[0]
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data-db-0-0-0", Labels: template.Labels}, Spec: template.Spec}
	s.create(claim)

	for _, c := range []struct {
		retention v1alpha1.Retention
		owners    int
	}{{v1alpha1.RetentionDelete, 1}, {v1alpha1.RetentionRetain, 0}} {
		s.editValkey(func(spec *v1alpha1.ValkeyClusterSpec) { spec.Storage.WhenDeleted = c.retention })
		must.Await(s, "the claim's owners under "+string(c.retention), func() (bool, any) {
			owners := s.claim(claim.Name).OwnerReferences
			return len(owners) == c.owners, owners
		})
	}
}
