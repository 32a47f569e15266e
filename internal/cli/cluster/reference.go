package cluster

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/kit/pick"
	vault "stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/deployment"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// Target is what a NAME leads to: a policy, a set, or a set and its policy.
type Target struct {
	Policy *v1alpha1.VolumePolicy
	Set    *appsv1.StatefulSet
}

// Reference is a NAME, which may have a kind before it as in kubectl.
type Reference struct {
	Name                    string
	Policy, Set, Deployment bool
	// Workload is the kind, if it is that of one.
	Workload string
}

// MayBe reports whether it can mean a workload of a kind.
func (r Reference) MayBe(kind string) bool { return r.Workload == kind || (r.Policy && r.Set) }

func ParseReference(text string) (Reference, error) {
	kind, name, qualified := strings.Cut(text, "/")
	if !qualified {
		return Reference{Name: text, Policy: true, Set: true, Deployment: true}, nil
	}
	switch kind, _, _ = strings.Cut(strings.ToLower(kind), "."); kind {
	case "volumepolicy", "volumepolicies", "vpol":
		return Reference{Name: name, Policy: true}, nil
	case "statefulset", "statefulsets", "sts":
		return Reference{Name: name, Set: true}, nil
	case "deployment", "deployments", "deploy":
		return Reference{Name: name, Deployment: true}, nil
	case "valkeycluster", "valkeyclusters", "vkc":
		return Reference{Name: name, Workload: ValkeyClusterKind}, nil
	case "etcdcluster", "etcdclusters", "etcd":
		return Reference{Name: name, Workload: EtcdClusterKind}, nil
	case "vaultservice", "vaultservices", "vault":
		return Reference{Name: name, Workload: VaultServiceKind}, nil
	default:
		return Reference{}, failure.Misuse("%q is neither vpol/NAME, sts/NAME, deploy/NAME, vkc/NAME, etcd/NAME nor vault/NAME. A namespace goes after -n.", text)
	}
}

// Resolve reads the sets only if no policy has the name. It also suggests the known names.
func (r Reference) Resolve(namespace string, policies []v1alpha1.VolumePolicy, listSets func() ([]appsv1.StatefulSet, error), known ...string) (Target, error) {
	owner := Workload{r.Workload, r.Name}
	if r.Workload == VaultServiceKind {
		owner = Workload{EtcdClusterKind, vault.EtcdName(r.Name)}
	}
	switch policy := pick.Named(policies, owner.Name); {
	case policy != nil && (r.Policy || WorkloadOf(policy) == owner):
		return Target{Policy: policy}, nil
	case r.Workload != "":
		return Target{}, failure.New("Namespace %s has no VolumePolicy of %s %q. A cluster with no storage has none.", namespace, r.Workload, r.Name)
	}
	var kinds []string
	if r.Policy {
		kinds, known = append(kinds, "VolumePolicy"), append(known, pick.Names(policies)...)
	}
	if r.Set {
		sets, err := listSets()
		if err != nil {
			return Target{}, err
		}
		if set := pick.Named(sets, r.Name); set != nil && WorkloadOf(set).Kind == VaultServiceKind {
			// It has no claim. Its data is etcd's.
			return Reference{Name: r.Name, Workload: VaultServiceKind}.Resolve(namespace, policies, listSets)
		} else if set != nil {
			return targetOf(set, policies)
		}
		kinds, known = append(kinds, "StatefulSet"), append(known, pick.Names(sets)...)
	}
	own := model.InForce(pick.Where(policies, func(policy v1alpha1.VolumePolicy) bool { return r.Deployment && deployment.Targets(&policy, r.Name) }))
	switch {
	case len(own) > 0 && r.Name != "":
		return Target{Policy: &own[0]}, nil
	case len(kinds) == 0:
		return Target{}, failure.New("No VolumePolicy targets Deployment %s. Give it one with `kubectl annotate deployment %[1]s -n %s %s=Online`.", r.Name, namespace, v1alpha1.AllowAnnotation)
	}
	return Target{}, NotFound(namespace, kinds, r.Name, known)
}

func NotFound(namespace string, kinds []string, name string, known []string) error {
	hint := failure.Suggest(name, known)
	if hint == "" {
		hint = "It has none at all; check -n."
	}
	return failure.New("Namespace %s has no %s %q. %s", namespace, failure.Either(kinds), name, hint)
}

func targetOf(set *appsv1.StatefulSet, policies []v1alpha1.VolumePolicy) (Target, error) {
	switch own := model.InForce(pick.Where(policies, func(policy v1alpha1.VolumePolicy) bool { return statefulset.Targets(&policy, set) })); len(own) {
	case 0:
		return Target{Set: set}, nil
	case 1:
		return Target{Set: set, Policy: &own[0]}, nil
	default:
		return Target{}, failure.New("StatefulSet %s is targeted by the policies %s, so none changes it. Name one, and delete the others.", set.Name, failure.Some(pick.Names(own)))
	}
}

// Policy finds the one that a NAME leads to, which has to exist.
func (c Cluster) Policy(ctx context.Context, name string) (*v1alpha1.VolumePolicy, error) {
	policies, err := c.Policies(ctx)
	if err != nil {
		return nil, err
	}
	wanted, err := ParseReference(name)
	if err != nil {
		return nil, err
	}
	return c.PolicyAmong(ctx, wanted, policies)
}

// PolicyAmong is Policy for policies that have been read already.
func (c Cluster) PolicyAmong(ctx context.Context, wanted Reference, policies []v1alpha1.VolumePolicy, known ...string) (*v1alpha1.VolumePolicy, error) {
	found, err := wanted.Resolve(c.Namespace, policies, func() ([]appsv1.StatefulSet, error) { return c.StatefulSets(ctx) }, known...)
	if err == nil && found.Policy == nil {
		err = failure.New("No VolumePolicy targets StatefulSet %s. `kubectl stowage resize` makes one.", found.Set.Name)
	}
	return found.Policy, err
}
