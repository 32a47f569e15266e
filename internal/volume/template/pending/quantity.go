package pending

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/kit/untrusted"
)

// recordOutline has the parts of a record that hold quantities.
type recordOutline struct {
	Templates []untrusted.Claim
	Reshape   struct{ Added []untrusted.Claim }
}

func checkQuantities(templates []corev1.PersistentVolumeClaim) error {
	for _, template := range templates {
		for _, list := range []corev1.ResourceList{template.Spec.Resources.Requests, template.Spec.Resources.Limits} {
			for _, quantity := range list {
				if err := untrusted.CheckQuantity(quantity.String()); err != nil {
					return fmt.Errorf("in template %q, %w", template.Name, err)
				}
			}
		}
	}
	return nil
}
