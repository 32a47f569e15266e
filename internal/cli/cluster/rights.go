package cluster

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"stowage.dev/stowage/internal/cli/doctor"
)

// reviewsAtOnce keeps a few hundred questions to a second or two.
const reviewsAtOnce = 16

func (c Cluster) seeRights(ctx context.Context, f *doctor.Facts) error {
	home := cmp.Or(c.operatorNamespace, "stowage-system")
	if f.Operator != nil {
		home = f.Operator.Namespace
	}
	operators, err := f.Operator.Needs(home)
	install, installErr := lacking(ctx, doctor.ToInstall(home), c.mayUser)
	grant, grantErr := lacking(ctx, doctor.ToGrant(), c.mayUser)
	if len(grant) > 0 {
		// Anyone may hand on the rights that they have.
		grant, grantErr = lacking(ctx, operators, c.mayUser)
	}
	use, useErr := lacking(ctx, f.ToUse(), c.mayUser)
	f.Rights.Install, f.Rights.Use = slices.Concat(install, grant), use
	if err := cmp.Or(err, installErr, grantErr, useErr); err != nil || f.Operator == nil {
		return err
	}

	account := authorizationv1.SubjectAccessReviewSpec{
		User:   "system:serviceaccount:" + home + ":" + f.Operator.Spec.Template.Spec.ServiceAccountName,
		Groups: []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + home},
	}
	f.Rights.Operator, err = lacking(ctx, operators, func(ctx context.Context, right *doctor.Right) (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: account}
		review.Spec.ResourceAttributes = right
		err := c.Create(ctx, review)
		return review.Status.Allowed, err
	})
	f.Rights.OperatorHidden = apierrors.IsForbidden(err)
	return ifVisible(err)
}

func (c Cluster) mayUser(ctx context.Context, right *doctor.Right) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: right}}
	err := c.Create(ctx, review)
	return review.Status.Allowed, err
}

// lacking keeps the order.
func lacking(ctx context.Context, rights []doctor.Right, may func(context.Context, *doctor.Right) (bool, error)) (missing []doctor.Right, _ error) {
	allowed := make([]bool, len(rights))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(reviewsAtOnce)
	for i, right := range rights {
		group.Go(func() (err error) {
			allowed[i], err = may(ctx, &right)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, right := range rights {
		if !allowed[i] {
			missing = append(missing, right)
		}
	}
	return missing, nil
}
