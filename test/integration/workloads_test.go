package integration

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	valkey "stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

// workloadKind is what the tests of all three need to know of one.
type workloadKind struct {
	add func(scene)
	// object also returns its default image.
	object func(scene) (client.Object, string)
	// name is the workload's, set that of a StatefulSet, and claim that of a claim with the labels data.
	name, set, claim   string
	data               map[string]string
	latest, unrecorded string
}

var workloadKinds = map[string]workloadKind{
	"valkey": {
		add: func(s scene) {
			s.addValkey(v1alpha1.ValkeyClusterSpec{TLS: &v1alpha1.TLS{}, ValkeyServer: v1alpha1.ValkeyServer{Storage: disk("1Gi")}})
		},
		object: func(s scene) (client.Object, string) {
			cluster := get[v1alpha1.ValkeyCluster](s, db)
			return cluster, cluster.Status.DefaultImage
		},
		name: db, set: firstServer, claim: "data-db-0-0-0",
		data:   valkey.MemberLabels(db, 0, firstServer, workload.Layout([]workload.Volume{{Name: "data", Storage: disk("1Gi")}})),
		latest: "valkey/valkey:9.1.4", unrecorded: "valkey/valkey:9.1.0",
	},
	"etcd": {
		add: func(s scene) { s.addEtcd(v1alpha1.EtcdClusterSpec{}) },
		object: func(s scene) (client.Object, string) {
			cluster := get[v1alpha1.EtcdCluster](s, db)
			return cluster, cluster.Status.DefaultImage
		},
		name: db, set: db, claim: "data-db-0", data: workload.Labels("etcd", db),
		latest: "gcr.io/etcd-development/etcd:v3.7.5", unrecorded: "gcr.io/etcd-development/etcd:v3.7.5",
	},
	"vault": {
		add: func(s scene) { s.addVault(v1alpha1.VaultServiceSpec{}) },
		object: func(s scene) (client.Object, string) {
			vault := get[v1alpha1.VaultService](s, "vault")
			return vault, vault.Status.DefaultImage
		},
		name: "vault", set: "vault", claim: "data-vault-etcd-0", data: workload.Labels("etcd", "vault-etcd"),
		latest: "hashicorp/vault:2.0.4", unrecorded: "hashicorp/vault:2.0.2",
	},
}

func eachWorkload(t *testing.T, test func(s scene, application string, k workloadKind)) {
	t.Parallel()
	for application, k := range workloadKinds {
		t.Run(application, func(t *testing.T) { test(newScene(t), application, k) })
	}
}

func (k workloadKind) patchSpec(s scene, spec string) {
	s.Helper()
	object, _ := k.object(s)
	must.Succeed(s, admin.Patch(s.Context(), object, client.RawPatch(types.MergePatchType, []byte(`{"spec": `+spec+`}`))))
}

func (k workloadKind) awaitImage(s scene, want string) {
	s.Helper()
	must.Await(s, "the image "+want, func() (bool, any) {
		set := find[appsv1.StatefulSet](s, k.set)
		return set != nil && set.Spec.Template.Spec.Containers[0].Image == want, set
	})
}

func (k workloadKind) addClaim(s scene, annotations map[string]string) {
	s.Helper()
	s.create(&corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: k.claim, Labels: maps.Clone(k.data), Annotations: annotations},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: kube.Sized("1Gi")},
		},
	})
}

func TestWorkloadThatIsNewGetsTheLatestImageAndItsClaimsRecordThat(t *testing.T) {
	eachWorkload(t, func(s scene, application string, k workloadKind) {
		k.add(s)
		k.awaitImage(s, k.latest)
		k.addClaim(s, nil)
		must.Await(s, "the record", func() (bool, any) {
			got := get[corev1.PersistentVolumeClaim](s, k.claim).Annotations
			return got["stowage.dev/"+application+"-default-image"] == k.latest, got
		})
	})
}

func TestWorkloadOnClaimsOfTheFirstReleaseKeepsThatImage(t *testing.T) {
	eachWorkload(t, func(s scene, _ string, k workloadKind) {
		k.addClaim(s, nil)
		k.add(s)
		k.awaitImage(s, k.unrecorded)
	})
}

func TestWorkloadWithAStatusOfTheFirstReleaseKeepsThatImage(t *testing.T) {
	eachWorkload(t, func(s scene, _ string, k workloadKind) {
		k.add(s)
		must.Await(s, "a whole status", func() (bool, any) {
			object, _ := k.object(s)
			text, err := json.Marshal(object)
			return err == nil && strings.Contains(string(text), `"summary":`), object
		})
		object, _ := k.object(s)
		must.Succeed(s, admin.Status().Patch(s.Context(), object, client.RawPatch(types.MergePatchType, []byte(`{"status": {"defaultImage": null}}`))))
		must.Await(s, "the record", func() (bool, any) {
			_, record := k.object(s)
			return record == k.unrecorded, record
		})
	})
}

func TestWorkloadGoesBackToItsOwnDefaultImage(t *testing.T) {
	eachWorkload(t, func(s scene, application string, k workloadKind) {
		k.addClaim(s, map[string]string{"stowage.dev/" + application + "-default-image": "of-another-release"})
		k.add(s)
		k.awaitImage(s, "of-another-release")
		k.patchSpec(s, `{"image": "mistaken"}`)
		k.awaitImage(s, "mistaken")
		k.patchSpec(s, `{"image": null}`)
		k.awaitImage(s, "of-another-release")
	})
}

func TestWorkloadRefusesAnImageThatIsOlderThanItsClaims(t *testing.T) {
	t.Parallel()
	for application, c := range map[string]struct {
		await   func(scene, string, ...string)
		version string
	}{"valkey": {scene.awaitValkey, "9.1"}, "vault": {scene.awaitVault, "2.0"}} {
		t.Run(application, func(t *testing.T) {
			s, k := newScene(t), workloadKinds[application]
			k.addClaim(s, map[string]string{"stowage.dev/" + application + "-data-version": "10.2"})
			k.add(s)
			c.await(s, v1alpha1.ReasonUnsupportedVersion, application+" "+c.version, "10.2 or later", v1alpha1.AllowDowngradeAnnotation+"="+c.version)
			if find[appsv1.StatefulSet](s, k.set) != nil {
				t.Fatal("It has a StatefulSet.")
			}
			object, _ := k.object(s)
			must.Succeed(s, edit(s, admin, object, func(o client.Object) {
				o.SetAnnotations(map[string]string{v1alpha1.AllowDowngradeAnnotation: c.version})
			}))
			k.awaitImage(s, k.unrecorded)
		})
	}
}

func TestWorkloadEtcdKnowsTheVersionOfRetainedClaims(t *testing.T) {
	s, k := newScene(t), workloadKinds["etcd"]
	k.addClaim(s, map[string]string{"stowage.dev/etcd-data-version": "3.8"})
	k.add(s)
	s.awaitEtcd(v1alpha1.ConditionReady, v1alpha1.ReasonUnsupportedVersion, "etcd 3.7 cannot read data of 3.8")
}

func TestWorkloadNetworkPolicyFollowsTheNamespace(t *testing.T) {
	operator := operatorPodLabels(t)
	eachWorkload(t, func(s scene, application string, k workloadKind) {
		name := "stowage-" + application + "-" + k.name
		awaitRules := func(count int) {
			s.Helper()
			must.Await(s, "other rules", func() (bool, any) {
				policy := find[networkingv1.NetworkPolicy](s, name)
				return (policy == nil && count == 0) || (policy != nil && len(policy.Spec.Ingress) == count), policy
			})
		}
		k.add(s)
		k.awaitImage(s, k.latest)
		policy := get[networkingv1.NetworkPolicy](s, name).Spec
		stowage := policy.Ingress[0].From[1]
		if len(policy.Ingress) != 2 || stowage.NamespaceSelector.MatchLabels[corev1.LabelMetadataName] == "" ||
			!labels.SelectorFromSet(stowage.PodSelector.MatchLabels).Matches(operator) ||
			!labels.SelectorFromSet(policy.PodSelector.MatchLabels).Matches(labels.Set(get[appsv1.StatefulSet](s, k.set).Spec.Template.Labels)) {
			s.Fatalf("The policy is %+v.", policy)
		}
		deny := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: k.name}}
		s.create(deny)
		awaitRules(1)
		must.Succeed(s, admin.Delete(s.Context(), deny))
		awaitRules(2)
		k.patchSpec(s, `{"networkPolicy": "InternalOnly"}`)
		awaitRules(1)
		k.patchSpec(s, `{"networkPolicy": "None"}`)
		awaitRules(0)
	})
}

func operatorPodLabels(t *testing.T) labels.Set {
	return objectOf[appsv1.Deployment](t, render(t, ""), "Deployment/stowage").Spec.Template.Labels
}

func TestWorkloadPublishesItsAuthorityAlone(t *testing.T) {
	eachWorkload(t, func(s scene, _ string, k workloadKind) {
		k.add(s)
		k.awaitImage(s, k.latest)
		got, want := get[corev1.ConfigMap](s, k.name+"-ca-bundle").Data, string(get[corev1.Secret](s, k.name+"-tls").Data["ca.crt"])
		if want == "" || !maps.Equal(got, map[string]string{"ca.crt": want}) {
			s.Errorf("The ConfigMap has %v.", got)
		}
	})
}

func TestWorkloadLeavesAUsersOwnAuthorityAlone(t *testing.T) {
	eachWorkload(t, func(s scene, _ string, k workloadKind) {
		own := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: k.name + "-ca-bundle"}, Data: map[string]string{"ca.pem": "mine"}}
		s.create(own)
		k.add(s)
		k.awaitImage(s, k.latest)
		if now := get[corev1.ConfigMap](s, own.Name); now.ResourceVersion != own.ResourceVersion {
			s.Errorf("The ConfigMap is now %v.", now)
		}
	})
}
