// Package metrics owns the operator's own metrics. They are read from the cache at each scrape, so none outlives its object.
package metrics

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
)

// cachePatience bounds a scrape that comes while the cache is still being filled.
const cachePatience = 5 * time.Second

// Collector reports on every policy.
type Collector struct {
	Registry prometheus.Registerer
	Cache    client.Reader
	// Latest returns a claim's newest sample, which may be fresher than its row in the status.
	Latest func(claim types.NamespacedName) (model.Sample, bool)
	Totals *Totals
	Now    func() time.Time
}

// NeedLeaderElection is true, so that no other replica repeats the series.
func (c *Collector) NeedLeaderElection() bool { return true }

// Start keeps the collector registered until the context ends.
func (c *Collector) Start(ctx context.Context) error {
	if err := c.Registry.Register(c); err != nil {
		return err
	}
	<-ctx.Done()
	c.Registry.Unregister(c)
	return nil
}

// Describe lists every metric.
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	out <- leader
	for _, metric := range []family{
		policyReady, policyStalled, statisticsMissing,
		claimState, capacityBytes, declaredBytes, limitBytes, usedBytes, availableBytes, usedInodes, freeInodes, keptAudit,
		changesPending, changesFinished, copiedBytes, heldSeconds,
	} {
		out <- metric.desc
	}
}

// Collect fails the scrape if it cannot read the cache, as missing series would look like good news.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), cachePatience)
	defer cancel()
	if err := c.collect(ctx, out); err != nil {
		out <- prometheus.NewInvalidMetric(leader, err)
		return
	}
	out <- prometheus.MustNewConstMetric(leader, prometheus.GaugeValue, 1)
}

func (c *Collector) collect(ctx context.Context, out chan<- prometheus.Metric) error {
	var policies v1alpha1.VolumePolicyList
	var changes v1alpha1.VolumeChangeList
	err := errors.Join(c.Cache.List(ctx, &policies, client.UnsafeDisableDeepCopy), c.Cache.List(ctx, &changes, client.UnsafeDisableDeepCopy))
	if err != nil {
		return err
	}
	pending := map[types.UID]int{}
	for i := range changes.Items {
		if change := &changes.Items[i]; !change.Status.Step.Finished() {
			pending[policyOf(change)]++
			if err := c.collectHold(ctx, out, change); err != nil {
				return err
			}
		}
	}
	existing := sets.New[types.UID]()
	for i := range policies.Items {
		existing.Insert(policies.Items[i].UID)
	}
	totals := c.Totals.of(existing)
	for i := range policies.Items {
		policy := &policies.Items[i]
		series := seriesOf(out, policy.Namespace, policy.Name)
		collectConditions(series, policy.Status.Conditions)
		collectChanges(series, pending[policy.UID], totals[policy.UID])
		c.collectClaims(series, policy)
		collectAudits(series, policy.Status.Replaced)
	}
	return nil
}

func collectConditions(series policySeries, conditions []metav1.Condition) {
	series.flag(policyReady, meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionReady))
	series.flag(statisticsMissing, meta.IsStatusConditionFalse(conditions, v1alpha1.ConditionUsageKnown))
	if said := report.Of(conditions); said.Stalled {
		series.gauge(policyStalled, 1, said.Reason)
	}
}

func collectChanges(series policySeries, pending int, sum total) {
	series.gauge(changesPending, float64(pending))
	series.counter(changesFinished, sum.succeeded, string(v1alpha1.StepSucceeded))
	series.counter(changesFinished, sum.failed, string(v1alpha1.StepFailed))
	series.counter(changesFinished, sum.cancelled, string(v1alpha1.StepCancelled))
	series.counter(copiedBytes, sum.copiedBytes)
}

func (c *Collector) collectClaims(series policySeries, policy *v1alpha1.VolumePolicy) {
	// Two sets can name one claim, and a repeated series would fail the scrape for every namespace.
	seen := sets.New[string]()
	for _, row := range policy.Status.Claims {
		if seen.Has(row.Name) {
			continue
		}
		seen.Insert(row.Name)
		series.gauge(claimState, 1, row.Name, string(row.State), row.Reason)
		series.gauge(declaredBytes, row.Declared.AsApproximateFloat64(), row.Name)
		if row.Capacity != nil {
			series.gauge(capacityBytes, row.Capacity.AsApproximateFloat64(), row.Name)
		}
		if autoGrow := model.Override(policy, row.Volume).AutoGrow; autoGrow != nil {
			series.gauge(limitBytes, autoGrow.Limit.AsApproximateFloat64(), row.Name)
		}
		// A row loses its use when the statistics have grown too old.
		if sample, found := c.Latest(types.NamespacedName{Namespace: policy.Namespace, Name: row.Name}); found && row.Usage != nil {
			collectUse(series, row, sample)
		}
	}
}

func collectAudits(series policySeries, replaced []v1alpha1.ReplacedVolume) {
	seen := sets.New[string]() // A user can write a status.
	for _, row := range replaced {
		if row.Audit != "" && !seen.Has(row.Name) {
			seen.Insert(row.Name)
			series.gauge(keptAudit, 1, row.Name, string(row.Audit))
		}
	}
}

func collectUse(series policySeries, row v1alpha1.ClaimStatus, sample model.Sample) {
	claim := row.Name
	series.gauge(usedBytes, float64(sample.Used), claim)
	series.gauge(availableBytes, float64(sample.Available), claim)
	// The row has none if the filesystem's count cannot run out.
	if row.Usage.UsedInodes > 0 || row.Usage.FreeInodes > 0 {
		series.gauge(usedInodes, float64(sample.UsedInodes), claim)
		series.gauge(freeInodes, float64(sample.FreeInodes), claim)
	}
}

// collectHold goes by the pod itself, and needs no policy: a swap holds on after that is deleted.
func (c *Collector) collectHold(ctx context.Context, out chan<- prometheus.Metric, change *v1alpha1.VolumeChange) error {
	hold := change.Status.Hold
	if hold == nil || hold.Since == nil {
		return nil
	}
	pod, err := observe.Find[corev1.Pod](ctx, c.Cache, change.Namespace, change.Spec.Pod)
	// A Deployment's pods are not in the cache, and are kept down by the change's step.
	gated := model.Gates(&change.Spec) && !change.Status.Step.Finished() && change.Status.Step != v1alpha1.StepResuming
	if model.HeldBy(pod) != change.Name && !gated {
		return err
	}
	series := seriesOf(out, change.Namespace, "")
	if owner := metav1.GetControllerOfNoCopy(change); owner != nil {
		series.policy = owner.Name
	}
	series.gauge(heldSeconds, max(c.Now().Sub(hold.Since.Time).Seconds(), 0), change.Spec.Pod)
	return nil
}
