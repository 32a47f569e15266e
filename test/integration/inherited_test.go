package integration

import (
	"context"
	"net/http"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/controller/clusterpolicy"
	"stowage.dev/stowage/internal/volume/inherit"
	"stowage.dev/stowage/test/gitops/flux"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

// inherited is the name of the policy that db gets.
const inherited = "db.statefulset"

func allowing(level v1alpha1.Allow) func(*appsv1.StatefulSet) {
	return annotate(v1alpha1.AllowAnnotation, string(level))
}

// clusterPolicy covers this scene's namespace alone.
func (s scene) clusterPolicy(allow v1alpha1.Allow) *v1alpha1.ClusterVolumePolicy {
	return &v1alpha1.ClusterVolumePolicy{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "ClusterVolumePolicy"}, ObjectMeta: metav1.ObjectMeta{Name: s.namespace},
		Spec: v1alpha1.ClusterVolumePolicySpec{
			NamespaceSelector: metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.namespace}},
			Allow:             allow, TemplateSync: v1alpha1.TemplateSyncKeep,
		},
	}
}

func (s scene) addClusterPolicy(policy *v1alpha1.ClusterVolumePolicy) *v1alpha1.ClusterVolumePolicy {
	must.Succeed(s, admin.Create(s.Context(), policy))
	s.Cleanup(func() {
		must.Succeed(s, client.IgnoreNotFound(admin.Delete(context.WithoutCancel(s.Context()), policy)))
	})
	return policy
}

// awaitInherited takes an empty level for no policy.
func (s scene) awaitInherited(allow v1alpha1.Allow) *v1alpha1.VolumePolicy {
	s.Helper()
	return must.Await(s, "an inherited policy with allow: "+string(allow), func() (bool, *v1alpha1.VolumePolicy) {
		policy := find[v1alpha1.VolumePolicy](s, inherited)
		if policy == nil {
			return allow == "", nil
		}
		return policy.Spec.Allow == allow && policy.Status.ObservedGeneration == policy.Generation, policy
	})
}

func TestAnAnnotationTakesEffectInItsOwnApply(t *testing.T) {
	s := newScene(t)
	s.run(statefulSet())
	edited := statefulSet().Size("2Gi").With(allowing(v1alpha1.AllowOnline))

	s.wantPendingEdit(s.mustApply(edited, client.DryRunAll), "2Gi")
	s.wantNoWritesTo("volumepolicies")

	s.wantPendingEdit(s.mustApply(edited), "2Gi")
	s.awaitRequest("data-db-0", "2Gi")
	s.plugin("status db").want(0, "Inherited: From the workload's annotation")

	policy := s.awaitInherited(v1alpha1.AllowOnline)
	must.Await(s, "the filesystem to grow", func() (bool, any) {
		s.growFilesystem(s.claim("data-db-0"))
		return s.set().DeletionTimestamp != nil, nil
	})
	s.wantNoPendingEdit(s.finishRecreate(), "2Gi")
	if s.awaitInherited(v1alpha1.AllowOnline).UID != policy.UID {
		t.Error("The policy did not outlast the recreate.")
	}

	s.mustApply(statefulSet().Size("2Gi"))
	s.awaitInherited("")
}

func TestFluxWithForceGrowsASetThatOptsInWithTheSameCommit(t *testing.T) {
	s := newScene(t)
	git := flux.Start(t, admin, s.namespace, true)
	settle := func() {
		must.Await(s, "Flux to settle", func() (bool, any) { err := git.CheckSettled(1); return err == nil, err })
	}
	git.Commit(statefulSet().DeletesClaims().Build())
	settle()
	before := s.set()
	s.bind(s.makeClaim(statefulSetController, before, *data(before), 0))

	git.Commit(statefulSet().DeletesClaims().Size("2Gi").With(allowing(v1alpha1.AllowOnline)).Build())
	settle()

	if s.wantPendingEdit(s.set(), "2Gi"); s.set().UID != before.UID {
		t.Error("The set was replaced.")
	}
	s.awaitRequest("data-db-0", "2Gi")
}

func TestAMistypedAnnotationIsNamed(t *testing.T) {
	s := newScene(t)
	s.mustApply(statefulSet().With(allowing("online")))
	s.awaitEvent("StatefulSet", v1alpha1.ReasonInvalidSpec)
	edited := statefulSet().Size("2Gi").With(allowing("online"))
	s.plugin("plan"+manifestOf(s, edited.Build())).want(3, `"online"`)
	_, _, err := s.apply(edited)
	s.wantForbidden(err, `"online"`, "Online, Restart, Move or Shrink")
}

func TestAClusterPolicyCoversASetUntilItHasItsOwn(t *testing.T) {
	s := newScene(t)
	s.run(statefulSet())
	cluster := s.clusterPolicy(v1alpha1.AllowRestart)
	cluster.Spec.AutoGrow = &v1alpha1.AutoGrow{Limit: resource.MustParse("1Ti")}
	s.plugin("plan"+manifestOf(s, cluster)+manifestOf(s, statefulSet().Size("2Gi").Build())).want(0, "1Gi to 2Gi", "inherited from ClusterVolumePolicy "+s.namespace)
	s.plugin("plan"+manifestOf(s, statefulSet().Size("2Gi").Build())+manifestOf(s, cluster)).want(3, "it is sent before")

	s.addClusterPolicy(cluster)
	s.wantPendingEdit(s.mustApply(statefulSet().Size("2Gi")), "2Gi") // With no wait.
	s.awaitRequest("data-db-0", "2Gi")
	if volumes := s.awaitInherited(v1alpha1.AllowRestart).Spec.Volumes; len(volumes) != 1 || volumes[0].AutoGrow == nil {
		t.Errorf("Its volumes are %+v.", volumes)
	}
	s.plugin("status db").want(0, "From ClusterVolumePolicy "+s.namespace)
	s.plugin("plan"+manifestOf(s, statefulSet().Size("3Gi").Build())+s.reader("volumepolicies", "volumechanges", "statefulsets", "pods", "persistentvolumeclaims")).want(0, "3Gi")
	must.Await(s, "the count", func() (bool, any) {
		must.Succeed(s, admin.Get(t.Context(), client.ObjectKeyFromObject(cluster), cluster))
		return cluster.Status.Workloads == 1 && meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ConditionReady), cluster.Status
	})

	s.plugin("pause db").want(0, "paused")
	must.Succeed(s, edit(s, admin, cluster, func(policy *v1alpha1.ClusterVolumePolicy) { policy.Spec.Allow = v1alpha1.AllowMove }))
	if !s.awaitInherited(v1alpha1.AllowMove).Spec.Paused {
		t.Error("The namespace's pause is lost.")
	}
	updates := func() int {
		return len(pick.Where(managerTraffic.writesIn(s.namespace), func(c call) bool { return c.resource == "volumepolicies" && c.method == http.MethodPut }))
	}
	before := updates()
	if s.stir(s.set()); updates() != before {
		t.Error("A policy that is up to date was written again.")
	}

	s.addPolicy(policy())
	s.awaitInherited("")
	if said := report.Of(s.policy().Status.Conditions); said.Stalled {
		t.Errorf("Its own policy says %+v.", said)
	}
	must.Succeed(s, admin.Delete(t.Context(), s.policy()))
	s.awaitInherited(v1alpha1.AllowMove)
	must.Succeed(s, admin.Delete(t.Context(), cluster))
	s.awaitInherited("")
}

func TestAnEditMakesAnInheritedPolicyTheNamespacesOwn(t *testing.T) {
	s := newScene(t)
	s.run(statefulSet())
	cluster := s.addClusterPolicy(s.clusterPolicy(v1alpha1.AllowOnline))
	s.awaitInherited(v1alpha1.AllowOnline)

	s.plugin("resize db data 2Gi").want(0, "no longer follows ClusterVolumePolicy")
	s.awaitEvent("VolumePolicy", "Edited")
	must.Succeed(s, admin.Delete(t.Context(), cluster))

	s.awaitRequest("data-db-0", "2Gi")
	if policy := s.awaitInherited(v1alpha1.AllowOnline); len(policy.Labels) > 0 || len(policy.Spec.Volumes) != 1 {
		t.Errorf("The policy is %+v.", policy)
	}
}

func TestAnOperatorStillGetsItsRefusalForWhatAnInheritedPolicyCannotDo(t *testing.T) {
	s := newScene(t)
	s.addClusterPolicy(s.clusterPolicy(v1alpha1.AllowOnline))
	s.mustApply(statefulSet().Owned())
	for name, edited := range map[string]*setBuilder{
		"a template": statefulSet().Volume("logs", "1Gi"), "the Service": statefulSet().With(serviceNamed("other")), "the order": statefulSet().With(inParallel),
	} {
		if _, _, err := s.apply(edited.Owned()); !apierrors.IsInvalid(err) {
			t.Errorf("An edit of %s gets %v, want Kubernetes' own refusal.", name, err)
		}
	}
	s.wantPendingEdit(s.mustApply(statefulSet().Owned().Size("2Gi")), "2Gi")

	t.Log("It recreates the set by itself, with a claim left at the old size")
	s.bind(s.makeClaim(admin, s.set(), claimTemplate("data", "1Gi"), 0))
	must.Succeed(s, admin.Delete(t.Context(), s.set()))
	s.mustApply(statefulSet().Owned().Size("3Gi"))
	must.Await(s, "the claim to grow", func() (bool, any) {
		claim := s.claim("data-db-0")
		if !kube.Request(claim).Equal(*claim.Status.Capacity.Storage()) {
			s.growFilesystem(claim)
		}
		return asksFor(claim, "3Gi"), claim.Spec
	})
}

// It covers every namespace, so this runs before the parallel tests have made any set.
func TestTheChartsDefaultPolicy(t *testing.T) {
	for values, want := range map[string]bool{"defaultPolicy: true": true, "": false, "defaultPolicy: null": false} {
		if slices.Contains(operatorPod(t, render(t, values)).Containers[0].Args, "--default-policy") != want {
			t.Errorf("With %q the flag should be %t.", values, want)
		}
	}
	config := rest.CopyConfig(adminConfig)
	config.Impersonate.UserName = "system:serviceaccount:" + operatorNamespace + ":stowage"
	operator, stored := must.Get(client.New(config, client.Options{Scheme: scheme})), &v1alpha1.ClusterVolumePolicy{}
	lead := func(enabled bool) error {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		must.Succeed(t, clusterpolicy.Default{Live: operator, Enabled: enabled}.Start(ctx))
		return admin.Get(ctx, client.ObjectKey{Name: "default"}, stored)
	}
	if must.Succeed(t, lead(true)); stored.Spec.Allow != v1alpha1.AllowOnline || stored.Spec.AutoGrow != nil {
		t.Errorf("It has %+v.", stored.Spec)
	}
	if err := lead(false); !apierrors.IsNotFound(err) {
		t.Errorf("Switched off, it is left: %v", err)
	}
	users := inherit.Defaults("default")
	must.Succeed(t, admin.Create(t.Context(), users), lead(false), admin.Delete(t.Context(), users))
}
