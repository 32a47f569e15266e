package recreate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/internal/volume/template/pending"
)

const helmRelease = "meta.helm.sh/release-name"

// +kubebuilder:rbac:groups="",resources=services,verbs=get

// Begin journals a recreate if a dry run shows that it can be finished. Otherwise it says why not. The set must be
// whole, and not the cache's.
func (js Journals) Begin(ctx context.Context, policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet) (*report.Report, error) {
	if stall, err := js.leftBehind(ctx, policy, set); stall != nil || err != nil {
		return stall, err
	}
	release := set.Annotations[helmRelease]
	return js.begin(ctx, policy, &Journal{Set: set, Policy: policyRecord{
		Name: policy.Name, UID: policy.UID, Generation: policy.Generation,
		SameRelease: release != "" && release == policy.Annotations[helmRelease],
	}})
}

// BeginFinal is Begin for a set that has lost its policy, or is about to lose Stowage. It must gain and lose no template.
func (js Journals) BeginFinal(ctx context.Context, set *appsv1.StatefulSet) (*report.Report, error) {
	return js.begin(ctx, &v1alpha1.VolumePolicy{}, &Journal{Set: set, Final: true})
}

func (js Journals) begin(ctx context.Context, policy *v1alpha1.VolumePolicy, journal *Journal) (*report.Report, error) {
	set := journal.Set
	service, err := observe.Find[corev1.Service](ctx, js.Cluster.Live, set.Namespace, pending.FieldsOf(set).ServiceName)
	if err != nil {
		return nil, err
	}
	journal.Version, journal.Step, journal.HadService = formatVersion, stepPreparing, service != nil
	why, err := js.missingClass(ctx, policy, journal)
	if why == "" && err == nil {
		why, err = js.dryRun(ctx, set)
	}
	if why == "" && err == nil {
		err = js.createIfDue(ctx, journal)
	}
	if observe.Refused(err) {
		why = report.Quote(err)
	} else if why == "" {
		return nil, err
	}
	return &report.Report{Reason: v1alpha1.ReasonRecreateRefused, Message: fmt.Sprintf(
		"StatefulSet %s keeps its old claim templates, because it cannot be recreated safely: %s. "+
			"Create the StorageClass or change the admission rule that this names, or %s.",
		set.Name, why, journal.wayOut())}, nil
}

// leftBehind repeats the webhook's check, which an edit may have passed under another policy or release.
func (js Journals) leftBehind(ctx context.Context, policy *v1alpha1.VolumePolicy, set *appsv1.StatefulSet) (*report.Report, error) {
	if !statefulset.Reshaping(set) {
		return nil, nil
	}
	sets, err := observe.WithPods(ctx, js.Cluster.Live, set)
	if err == nil {
		err = js.Cluster.AddLiveClaims(ctx, &sets[0], template.EditVolumes(policy, set))
	}
	if err != nil {
		return nil, err
	}
	return template.LeftBehind(set, template.CheckStart(policy, sets[0])), nil
}

// createIfDue spares a journal that rests on a stale cache. It would be forgotten at once, and that would bring on the
// next for as long as the cache lags.
func (js Journals) createIfDue(ctx context.Context, journal *Journal) error {
	seen, err := js.observe(ctx, journal)
	if err != nil || decide(seen) == forget {
		return err
	}
	return js.create(ctx, journal)
}

// withNewClass returns the requested templates that name another class than the stored ones.
func withNewClass(set *appsv1.StatefulSet) (found []corev1.PersistentVolumeClaim) {
	asked, _, _ := pending.Templates(set) // The dry run reports an error.
	for i := range asked {
		if !ptr.Equal(model.ClassOf(&asked[i]), model.ClassOf(&set.Spec.VolumeClaimTemplates[i])) {
			found = append(found, asked[i])
		}
	}
	return found
}

// missingClass finds a new template whose claims would never bind, and so keep down the first pod that needs one.
func (js Journals) missingClass(ctx context.Context, policy *v1alpha1.VolumePolicy, journal *Journal) (string, error) {
	classes, err := js.Cluster.Classes(ctx)
	if err != nil {
		return "", err
	}
	untried, _ := pending.Reshape(journal.Set)
	if journal.Final {
		untried = withNewClass(journal.Set) // A policy would have waited until the claims had that class.
	}
	for _, template := range untried {
		class := ptr.Deref(cmp.Or(model.Override(policy, template.Name).StorageClassName, model.ClassOf(&template)), "")
		if class != "" && !classes.Has(class) {
			return fmt.Sprintf("the new template %s needs StorageClass %.253q, which does not exist", template.Name, class), nil
		}
	}
	return "", nil
}

// dryRun tries the recreate, and stores nothing. It returns a reason if the new set would run other pods than were asked for.
func (js Journals) dryRun(ctx context.Context, set *appsv1.StatefulSet) (string, error) {
	dryRun := client.NewDryRunClient(js.Client)

	// Writing back what was read changes nothing, unless the cluster has fields that this release does not know.
	type replacement struct {
		Op    string                 `json:"op"`
		Path  string                 `json:"path"`
		Value appsv1.StatefulSetSpec `json:"value"`
	}
	patch, err := json.Marshal([]replacement{{Op: "replace", Path: "/spec", Value: set.Spec}})
	if err != nil {
		return "", err
	}
	rewritten := set.DeepCopy()
	if err := dryRun.Patch(ctx, rewritten, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return "", err
	}
	if rewritten.Generation != set.Generation {
		return "writing its spec back would change it; it may have fields that are newer than this release of Stowage", nil
	}

	future, err := successor(set)
	if err != nil {
		return report.Quote(err), nil
	}
	// Under its own name a dry run says only that it exists. A generated name would make each refusal read differently,
	// and so rewrite the policy's status without end.
	future.Name = fmt.Sprintf("%.57s-%.5s", set.Name, set.UID)
	keepsPods := equality.Semantic.DeepEqual(future.Spec.Template, set.Spec.Template) && !statefulset.RecreateRestarts(set)
	if err := create(ctx, dryRun, future); err != nil {
		return "", err
	}
	if keepsPods && !equality.Semantic.DeepEqual(future.Spec.Template, set.Spec.Template) {
		return "admission would change its pod template, which would restart its pods", nil
	}
	if why, err := js.tryAdoption(ctx, dryRun, set, future.Spec); why != "" || err != nil {
		return why, err
	}
	return "", orphan(ctx, dryRun, set)
}
