package kube

import (
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// SyncBudgets plays the controller of PodDisruptionBudgets, for those with a whole number as minAvailable.
func (c *Cluster) SyncBudgets() {
	for _, budget := range All[*policyv1.PodDisruptionBudget](c) {
		status := policyv1.PodDisruptionBudgetStatus{ObservedGeneration: budget.Generation, DesiredHealthy: budget.Spec.MinAvailable.IntVal}
		for _, pod := range c.pods() {
			if Ready(pod) && selects(budget.Spec.Selector, pod.Labels) {
				status.CurrentHealthy++
			}
		}
		if status.DisruptionsAllowed = max(status.CurrentHealthy-status.DesiredHealthy, 0); !equality.Semantic.DeepEqual(status, budget.Status) {
			EditStatus(c, budget, func(budget *policyv1.PodDisruptionBudget) { budget.Status = status })
		}
	}
}
