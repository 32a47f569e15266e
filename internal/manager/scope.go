package manager

import (
	"context"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
)

const scopeRecheck = 30 * time.Second

// scope is the namespaces that a confined operator serves. It leaves out those where it has lost its rights, as when
// one is deleted: a cache that cannot list a namespace would keep the controllers from starting for all the others.
type scope struct {
	client       client.Client
	served, lost []string
}

func findScope(ctx context.Context, live client.Client, watched []string) (*scope, error) {
	s := &scope{client: live}
	for _, namespace := range watched {
		switch allowed, err := s.allowed(ctx, namespace); {
		case err != nil:
			return nil, err
		case allowed:
			s.served = append(s.served, namespace)
		default:
			ctrl.Log.Info("Not serving a namespace where the operator has no RBAC permissions; upgrade the release to restore them", "namespace", namespace)
			s.lost = append(s.lost, namespace)
		}
	}
	if len(s.served) == 0 && len(s.lost) > 0 {
		return nil, fmt.Errorf("the operator has RBAC permissions in none of the namespaces %q", watched)
	}
	return s, nil
}

func (s *scope) allowed(ctx context.Context, namespace string) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: "watch", Group: v1alpha1.GroupVersion.Group, Resource: "volumepolicies",
		},
	}}
	err := s.client.Create(ctx, review)
	return review.Status.Allowed, err
}

// namespaces is nil for all. Each cache needs its own map, which it writes its selectors into.
func (s *scope) namespaces() map[string]cache.Config {
	if len(s.served) == 0 {
		return nil
	}
	namespaces := map[string]cache.Config{}
	for _, namespace := range s.served {
		namespaces[namespace] = cache.Config{}
	}
	return namespaces
}

// Start ends the process once a lost namespace is back, since a running cache takes no other.
func (s *scope) Start(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(scopeRecheck):
		}
		for _, namespace := range s.lost {
			if allowed, err := s.allowed(ctx, namespace); allowed && err == nil {
				return fmt.Errorf("restarting to serve namespace %s, where the operator has its RBAC permissions again", namespace)
			}
		}
	}
}

// NeedLeaderElection is false, as every replica has caches.
func (*scope) NeedLeaderElection() bool { return false }
