//go:build bench

package scale

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/test/must"
)

const (
	maxWritesPerClaim = 12
	// quiet outlasts the delay of an event, or of a status that was put off.
	quiet = 4 * time.Second
)

// extend adds targeted sets until there are so many, and waits until each claim's use is known.
func (f *fleet) extend(manager *process, sets int) {
	f.each(f.sets, sets, f.maker.addTarget)
	f.sets = sets
	f.awaitPolicies(manager, f.sets, func(status *v1alpha1.VolumePolicyStatus) bool {
		return ready(status, func(row v1alpha1.ClaimStatus) bool { return row.Usage != nil })
	})
	f.newWrites(quiet)
}

func ready(status *v1alpha1.VolumePolicyStatus, wanted func(v1alpha1.ClaimStatus) bool) bool {
	return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady) && len(status.Claims) == replicas &&
		!slices.ContainsFunc(status.Claims, func(row v1alpha1.ClaimStatus) bool { return !wanted(row) })
}

func (f *fleet) awaitPolicies(manager *process, sets int, done func(*v1alpha1.VolumePolicyStatus) bool) {
	next := 0
	manager.await(func() error {
		for ; next < sets; next++ {
			policy := &v1alpha1.VolumePolicy{ObjectMeta: target(next)}
			policy.Name += f.suffix
			if err := f.simulator.Get(f.Context(), client.ObjectKeyFromObject(policy), policy); err != nil {
				return err
			}
			if !done(&policy.Status) {
				return fmt.Errorf("policy %s says %+v", policy.Name, policy.Status)
			}
		}
		return nil
	})
}

func resizeTemplate(size string) client.Patch {
	return client.RawPatch(types.JSONPatchType,
		fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/volumeClaimTemplates/0/spec/resources/requests/storage", "value": %q}]`, size))
}

func merge(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

// measure reports what some work costs for each of its units, and returns its time and its writes for each.
func (f *fleet) measure(manager *process, name string, units int, work func()) (seconds, writesEach float64) {
	name = fmt.Sprintf("%s-%d", name, units)
	finish, before, start := manager.profile(name), manager.effort(), time.Now()
	work()
	seconds = time.Since(start).Seconds()
	after, made := manager.effort(), f.newWrites(quiet)
	finish()
	writesEach = float64(made.total()) / float64(units)
	f.report(seconds, "s/"+name)
	f.report(after.cpuSeconds-before.cpuSeconds, "cpu-s/"+name)
	f.report((after.reads-before.reads)/float64(units), "reads-each/"+name)
	f.report(float64(made.lists)/float64(units), "lists-each/"+name)
	f.report((after.allocatedBytes-before.allocatedBytes)/1024/float64(units), "KiB-allocated-each/"+name)
	f.report(writesEach, "writes-each/"+name)
	f.Logf("The writes of %s: %s", name, made)
	manager.reportMemory(name)
	return seconds, writesEach
}

// grow edits every set's template, and returns the time until every policy is Ready with the new size.
func (f *fleet) grow(manager *process, size string) float64 {
	seconds, writesEach := f.measure(manager, "grow", f.sets*replicas, func() {
		f.each(0, f.sets, func(ctx context.Context, i int) error {
			return f.admin.Patch(ctx, &appsv1.StatefulSet{ObjectMeta: target(i)}, resizeTemplate(size))
		})
		f.awaitPolicies(manager, f.sets, func(status *v1alpha1.VolumePolicyStatus) bool {
			return ready(status, func(row v1alpha1.ClaimStatus) bool { return row.Capacity.String() == size })
		})
	})
	if writesEach < 1 || writesEach > maxWritesPerClaim {
		f.Errorf("A claim took %.2f writes, want 1 to %d.", writesEach, maxWritesPerClaim)
	}
	return seconds
}

// recreate has so many sets replaced by ones with their new templates.
func (f *fleet) recreate(manager *process, sets int) {
	f.measure(manager, "recreate", sets, func() {
		f.each(0, sets, func(ctx context.Context, i int) error {
			return f.admin.Patch(ctx, &v1alpha1.VolumePolicy{ObjectMeta: target(i)}, merge(`{"spec": {"templateSync": %q}}`, v1alpha1.TemplateSyncAuto))
		})
		f.awaitPolicies(manager, sets, func(status *v1alpha1.VolumePolicyStatus) bool {
			return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionTemplatesSynced)
		})
	})
	f.report(f.simulator.longestGap().Seconds(), "s/longest-without-a-set")
}

// growByScript is the least that a growth takes: a patch of each claim and of each pod, with no manager.
func (f *fleet) growByScript(sets int, size string) float64 {
	podOf := func(i int) (pod, claim metav1.ObjectMeta) {
		pod, claim = target(i/replicas), target(i/replicas)
		pod.Name = podName(pod.Name, i%replicas)
		claim.Name = statefulset.ClaimName(volume, pod.Name)
		return pod, claim
	}
	start, claims := time.Now(), sets*replicas
	f.each(0, claims, func(ctx context.Context, i int) error {
		pod, claim := podOf(i)
		err := f.admin.Patch(ctx, &corev1.PersistentVolumeClaim{ObjectMeta: claim}, merge(`{"spec": {"resources": {"requests": {"storage": %q}}}}`, size))
		if err != nil {
			return err
		}
		return f.admin.Patch(ctx, &corev1.Pod{ObjectMeta: pod}, merge(`{"metadata": {"annotations": {%q: %q}}}`, v1alpha1.NudgeAnnotation, nudgeFor(size)))
	})
	next := 0
	f.await(func() error {
		for ; next < claims; next++ {
			_, name := podOf(next)
			claim := &corev1.PersistentVolumeClaim{ObjectMeta: name}
			must.Succeed(f, f.simulator.Get(f.Context(), client.ObjectKeyFromObject(claim), claim))
			if claim.Status.Capacity.Storage().String() != size {
				return fmt.Errorf("claim %s has not grown", claim.Name)
			}
		}
		return nil
	})
	return f.report(time.Since(start).Seconds(), fmt.Sprint("s/script-", claims))
}
