package policy

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/rollout"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/internal/volume/template/recreate"
)

// journals lists Secrets, and notes the read with which a recreate begins.
type journals struct {
	secrets []corev1.Secret
	begun   bool
}

func (j *journals) Get(_ context.Context, key client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	j.begun = true
	return apierrors.NewNotFound(appsv1.Resource("statefulsets"), key.Name)
}

func (j *journals) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	into.(*corev1.SecretList).Items = j.secrets
	return nil
}

func TestRecreatesTakeTurns(t *testing.T) {
	// Far ahead, so that they are still recent however slowly the test runs.
	recent, stuck := time.Now().Add(time.Hour), time.Now().Add(-recreateTurn)
	for name, c := range map[string]struct {
		others int
		since  time.Time
		begins bool
	}{
		"room for one more":    {maxRecreates - 1, recent, true},
		"no room":              {maxRecreates, recent, false},
		"others are all stuck": {100, stuck, true},
	} {
		cluster := &journals{secrets: slices.Repeat([]corev1.Secret{{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(c.since)}}}, c.others)}
		r := &Reconciler{Journals: recreate.Journals{Cluster: observe.Cluster{Cache: cluster, Live: cluster}}}
		next := plan.Plan{Edits: template.Edits{Recreate: []*appsv1.StatefulSet{{ObjectMeta: metav1.ObjectMeta{Name: "db"}}}}, Steps: rollout.Steps{RecheckAfter: time.Hour}}
		if err := r.beginRecreates(t.Context(), version("db", "1"), &next); err != nil {
			t.Fatal(err)
		}
		waits := next.Templates.Reason == v1alpha1.ReasonRecreatePending && next.RecheckAfter <= 2*turnRecheck
		if cluster.begun != c.begins || waits == c.begins {
			t.Errorf("%s: begun is %t, and the plan says %+v and looks again in %s.", name, cluster.begun, next.Templates, next.RecheckAfter)
		}
	}
}

// frozen is a cluster that refuses to replace any of its sets.
type frozen struct {
	client.Client
	journals
	sets map[string]*appsv1.StatefulSet
	// outage is the answer to every read of a set.
	outage error
	thawed bool
}

func (f *frozen) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	set, isSet := into.(*appsv1.StatefulSet)
	if !isSet {
		return f.journals.Get(ctx, key, into)
	}
	f.sets[key.Name].DeepCopyInto(set)
	return f.outage
}

func (f *frozen) List(ctx context.Context, into client.ObjectList, _ ...client.ListOption) error {
	if _, secrets := into.(*corev1.SecretList); !secrets {
		return nil
	}
	return f.journals.List(ctx, into)
}

func (f *frozen) Patch(_ context.Context, set client.Object, _ client.Patch, _ ...client.PatchOption) error {
	if f.thawed {
		return nil
	}
	return apierrors.NewForbidden(appsv1.Resource("statefulsets"), set.GetName(), errors.New("frozen"))
}

func (f *frozen) Create(context.Context, client.Object, ...client.CreateOption) error { return nil }

func (f *frozen) Delete(context.Context, client.Object, ...client.DeleteOption) error { return nil }

func TestARefusalStandsUntilItsSetIsRehearsedAgain(t *testing.T) {
	noTurn := func(f *frozen) {
		f.secrets = slices.Repeat([]corev1.Secret{{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(time.Now().Add(time.Hour))}}}, maxRecreates)
	}
	set := func(name string, uid types.UID) *appsv1.StatefulSet {
		return &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid, ResourceVersion: "1"}}
	}
	type sets = []*appsv1.StatefulSet
	db, cache := set("db", "1"), set("cache", "2")
	for name, c := range map[string]struct {
		// Both sets are refused, and the status has room for the cache's refusal alone. Then these passes follow.
		then   func(*frozen)
		passes []sets
		stands bool
	}{
		"the status spoke of another set": {noTurn, []sets{{db}}, true},
		"the cached set is behind":        {func(f *frozen) { f.sets["db"].ResourceVersion = "2" }, []sets{{db}}, true},
		"the API server does not answer":  {func(f *frozen) { f.outage = errors.New("timeout") }, []sets{{db}}, true},
		"the set is rehearsed in peace":   {func(f *frozen) { f.thawed = true }, []sets{{db}}, false},
		"the set has been replaced":       {noTurn, []sets{{set("cache", "3")}}, false},
		"it was not due in between":       {noTurn, []sets{{}, {db}}, false},
	} {
		cluster := &frozen{sets: map[string]*appsv1.StatefulSet{"db": db.DeepCopy(), "cache": cache.DeepCopy()}}
		r := &Reconciler{Journals: recreate.Journals{Client: cluster, Cluster: observe.Cluster{Cache: cluster, Live: cluster}}}
		policy := version("db", "1")
		pass := func(due sets) report.Report {
			next := plan.Plan{Edits: template.Edits{Recreate: due, Templates: *template.Recreating("db")}}
			if err := r.act(t.Context(), policy, &next); !errors.Is(err, cluster.outage) {
				t.Fatalf("%s: %v", name, err)
			}
			next.Templates.SetCondition(&policy.Status.Conditions, v1alpha1.ConditionTemplatesSynced, false, 1, now)
			return next.Templates
		}
		said := pass(sets{db, cache})
		if said.Reason != v1alpha1.ReasonRecreateRefused {
			t.Fatalf("%s: the first pass says %+v.", name, said)
		}
		c.then(cluster)
		for _, due := range c.passes {
			said = pass(due)
		}
		if stands := said.Reason == v1alpha1.ReasonRecreateRefused; stands != c.stands || (stands && !strings.HasPrefix(said.Message, "StatefulSet db ")) {
			t.Errorf("%s: the plan says %+v.", name, said)
		}
	}
}
