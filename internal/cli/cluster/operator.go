package cluster

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/charts"
	"stowage.dev/stowage/internal/cli/doctor"
)

// operatorName is that of the chart's Deployment and of the leader's Lease, whatever the release is called.
const operatorName = "stowage"

// Operator returns Stowage's Deployment, or nil if there is none.
func (c Cluster) Operator(ctx context.Context) (*appsv1.Deployment, error) {
	var list appsv1.DeploymentList
	err := c.List(ctx, &list, client.InNamespace(c.operatorNamespace),
		client.MatchingFields{"metadata.name": operatorName}, client.MatchingLabels{"app.kubernetes.io/name": operatorName})
	if err != nil || len(list.Items) == 0 {
		return nil, err
	}
	return &list.Items[0], nil
}

// OperatorTrouble is empty unless the operator is known not to run. Most users may not look.
func (c Cluster) OperatorTrouble(ctx context.Context) string {
	switch operator, err := c.Operator(ctx); {
	case err != nil:
		return ""
	case operator == nil:
		return "Stowage's operator is not installed, so nothing changes and no status is updated."
	case operator.Status.ReadyReplicas == 0:
		return fmt.Sprintf("Stowage's operator has no Ready pod in namespace %s, so nothing changes and no status is updated.", operator.Namespace)
	default:
		return ""
	}
}

// onlineProvisioners are the operator's if it can be read, and otherwise the chart's.
func (c Cluster) onlineProvisioners(ctx context.Context) (provisioners []string, guessed bool, err error) {
	operator, err := c.Operator(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, false, err
	}
	if operator == nil {
		guessed = err != nil
		provisioners, err = charts.OnlineProvisioners()
		return provisioners, guessed, err
	}
	return (&doctor.Operator{Deployment: operator}).Flag("online-provisioners"), false, nil
}
