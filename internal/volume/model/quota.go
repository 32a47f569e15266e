package model

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/untrusted"
	"stowage.dev/stowage/internal/report"
)

// QuotaShortfall finds a quota with no room for all of a pod's requests together. A dry run tries each one alone, so
// without this a pod would restart for the first claim and again for the second. Quotas with scopes are left to the
// API server.
func QuotaShortfall(quotas []corev1.ResourceQuota, requests []SizeRequest) *report.Report {
	for _, quota := range quotas {
		if scoped(quota) {
			continue
		}
		asked := corev1.ResourceList{}
		for _, request := range requests {
			for _, name := range QuotaResources(ClassName(request.Claim)) {
				more := request.Extra()
				more.Add(asked[name])
				asked[name] = more
				if free, limited := QuotaLeft(quota, name); limited && more.Sign() > 0 && more.Cmp(free) > 0 {
					return report.Stall(v1alpha1.ReasonQuotaExceeded,
						"With the growth of PVC %s, its pod needs %s more of %s, and ResourceQuota %s has %s left. Raise the quota with `kubectl edit resourcequota`, or declare less.",
						request.Claim.Name, &more, name, quota.Name, &free)
				}
			}
		}
	}
	return nil
}

func scoped(quota corev1.ResourceQuota) bool {
	return len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil
}

// QuotaResources are those that a claim of a class is charged to.
func QuotaResources(class string) []corev1.ResourceName {
	return []corev1.ResourceName{corev1.ResourceRequestsStorage, corev1.ResourceName(class + ".storageclass.storage.k8s.io/requests.storage")}
}

func QuotaLeft(quota corev1.ResourceQuota, name corev1.ResourceName) (free resource.Quantity, limited bool) {
	hard, limited := quota.Status.Hard[name]
	if untrusted.CheckQuantity(hard.String()) != nil {
		return free, false // Such a limit is none, and would take hours to subtract from.
	}
	free = hard.DeepCopy()
	free.Sub(quota.Status.Used[name])
	return free, limited
}

// Charged is what a quota counts for a claim: the larger of its request and its allocation.
func Charged(claim *corev1.PersistentVolumeClaim) resource.Quantity {
	return Larger(*claim.Spec.Resources.Requests.Storage(), *claim.Status.AllocatedResources.Storage())
}
