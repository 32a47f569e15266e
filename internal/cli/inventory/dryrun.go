package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/failure"
)

const dryRunsAtOnce = 8

// dryRuns asks the API server about each set of the file, since Kubernetes' rules for a StatefulSet are in no library.
func (o overlay) dryRuns(ctx context.Context, edits []fileEdit) error {
	covered := map[string]bool{}
	for _, e := range edits {
		for _, set := range o.targets(e.After) {
			covered[set.Name] = covered[set.Name] || o.policyBefore(e, set) != nil
		}
	}
	var runs errgroup.Group
	runs.SetLimit(dryRunsAtOnce)
	for name, sent := range o.applied {
		if sent.refusal == nil {
			runs.Go(func() error { return sent.dryRun(ctx, o.Cluster, covered[name]) })
		}
	}
	return runs.Wait()
}

// dryRun sends the very update where the cluster as it is should take it. Otherwise it offers the set as a new one,
// which the API server validates before it finds the name taken.
func (a *appliedSet) dryRun(ctx context.Context, c cluster.Cluster, covered bool) error {
	set := a.request.DeepCopy()
	set.ResourceVersion, set.ManagedFields = "", nil
	updates := !a.isNew && !a.reshapes && (covered || !a.editsTemplates)
	var err error
	if updates {
		err = c.DryRuns.Update(ctx, set)
	} else {
		err = c.DryRuns.Create(ctx, set)
	}
	answer, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil, apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err): // A release may make its namespace.
	case !answered, apierrors.IsUnauthorized(err):
		return err
	case apierrors.IsForbidden(err) && (failure.ByRBAC(err) || apierrors.IsUnexpectedServerError(err)): // RBAC, or a proxy.
		a.caveats = append(a.caveats, fmt.Sprintf("You may not write StatefulSet %s, so no dry run checks the rest of its manifest.", set.Name))
	case updates && a.editsTemplates && apierrors.IsInvalid(err) && refusesFixedField(answer.Status()):
		a.refusal = errors.New("the API server refuses the edit of its claim templates, as Stowage's webhook did not handle it. " +
			"`kubectl stowage doctor` checks the webhook. The chart's watchNamespaces, if set, must include this namespace")
	case apierrors.IsInvalid(err), (updates || a.isNew) && isDenial(err):
		a.refusal = fmt.Errorf("the API server refuses it in a dry run: %s", strings.TrimSuffix(err.Error(), "."))
	default:
		a.caveats = append(a.caveats, fmt.Sprintf("No dry run could check StatefulSet %s: %s.", set.Name, strings.TrimSuffix(err.Error(), ".")))
	}
	return nil
}

// isDenial recognises an admission rule's no. A webhook with side effects refuses only the dry run.
func isDenial(err error) bool {
	return apierrors.IsForbidden(err) || (apierrors.IsBadRequest(err) && !strings.Contains(err.Error(), "does not support dry run"))
}

// refusesFixedField recognises Kubernetes' refusal of a field that never changes. Older releases name only the spec.
func refusesFixedField(status metav1.Status) bool {
	return status.Details != nil && slices.ContainsFunc(status.Details.Causes, func(cause metav1.StatusCause) bool {
		return cause.Field == "spec" || cause.Field == "spec.volumeClaimTemplates"
	})
}
