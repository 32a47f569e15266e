package cli

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

// target is what a NAME leads to: a policy, a set, or a set and its policy.
type target struct {
	policy *v1alpha1.VolumePolicy
	set    *appsv1.StatefulSet
}

// reference is a NAME, which may have a kind before it as in kubectl.
type reference struct {
	name        string
	policy, set bool
	// workload is the kind, if it is that of one.
	workload string
}

// mayBe reports whether it can mean a workload of a kind.
func (r reference) mayBe(kind string) bool { return r.workload == kind || (r.policy && r.set) }

func parseReference(text string) (reference, error) {
	kind, name, qualified := strings.Cut(text, "/")
	if !qualified {
		return reference{name: text, policy: true, set: true}, nil
	}
	switch kind, _, _ = strings.Cut(strings.ToLower(kind), "."); kind {
	case "volumepolicy", "volumepolicies", "vpol":
		return reference{name: name, policy: true}, nil
	case "statefulset", "statefulsets", "sts":
		return reference{name: name, set: true}, nil
	case "valkeycluster", "valkeyclusters", "vkc":
		return reference{name: name, workload: valkeyClusterKind}, nil
	case "etcdcluster", "etcdclusters", "etcd":
		return reference{name: name, workload: etcdClusterKind}, nil
	case "vaultservice", "vaultservices", "vault":
		return reference{name: name, workload: vaultServiceKind}, nil
	default:
		return reference{}, misuse("%q is neither vpol/NAME, sts/NAME, vkc/NAME, etcd/NAME nor vault/NAME. A namespace goes after -n.", text)
	}
}

func resolve(text, namespace string, policies []v1alpha1.VolumePolicy, listSets func() ([]appsv1.StatefulSet, error)) (target, error) {
	wanted, err := parseReference(text)
	if err != nil {
		return target{}, err
	}
	return wanted.resolve(namespace, policies, listSets)
}

// resolve reads the sets only if no policy has the name. It also suggests the known names.
func (r reference) resolve(namespace string, policies []v1alpha1.VolumePolicy, listSets func() ([]appsv1.StatefulSet, error), known ...string) (target, error) {
	owner := workload{r.workload, r.name}
	if r.workload == vaultServiceKind {
		owner = workload{etcdClusterKind, r.name + "-etcd"}
	}
	switch policy := named(policies, owner.name); {
	case policy != nil && (r.policy || workloadOf(policy) == owner):
		return target{policy: policy}, nil
	case r.workload != "":
		return target{}, fail("Namespace %s has no VolumePolicy of %s %q. A cluster with no storage has none.", namespace, r.workload, r.name)
	}
	var kinds []string
	if r.policy {
		kinds, known = append(kinds, "VolumePolicy"), append(known, namesOf(policies)...)
	}
	if r.set {
		sets, err := listSets()
		if err != nil {
			return target{}, err
		}
		if set := named(sets, r.name); set != nil && workloadOf(set).kind == vaultServiceKind {
			// It has no claim. Its data is etcd's.
			return reference{name: r.name, workload: vaultServiceKind}.resolve(namespace, policies, listSets)
		} else if set != nil {
			return targetOf(set, policies)
		}
		kinds, known = append(kinds, "StatefulSet"), append(known, namesOf(sets)...)
	}
	return target{}, notFound(namespace, kinds, r.name, known)
}

func notFound(namespace string, kinds []string, name string, known []string) error {
	hint := suggest(name, known)
	if hint == "" {
		hint = "It has none at all; check -n."
	}
	return fail("Namespace %s has no %s %q. %s", namespace, either(kinds), name, hint)
}

func targetOf(set *appsv1.StatefulSet, policies []v1alpha1.VolumePolicy) (target, error) {
	switch own := policiesOf(set, policies); len(own) {
	case 0:
		return target{set: set}, nil
	case 1:
		return target{set: set, policy: &own[0]}, nil
	default:
		return target{}, fail("StatefulSet %s is targeted by the policies %s, so none changes it. Name one, and delete the others.", set.Name, some(namesOf(own)))
	}
}

func policiesOf(set *appsv1.StatefulSet, all []v1alpha1.VolumePolicy) []v1alpha1.VolumePolicy {
	return slices.DeleteFunc(slices.Clone(all), func(policy v1alpha1.VolumePolicy) bool { return !statefulset.Targets(&policy, set) })
}

// policy finds the one that a NAME leads to, which has to exist.
func (c cluster) policy(ctx context.Context, name string) (*v1alpha1.VolumePolicy, error) {
	policies, err := c.policies(ctx)
	if err != nil {
		return nil, err
	}
	found, err := resolve(name, c.namespace, policies, func() ([]appsv1.StatefulSet, error) { return c.statefulSets(ctx) })
	if err == nil {
		err = found.checkHasPolicy()
	}
	return found.policy, err
}

func (t target) checkHasPolicy() error {
	if t.policy == nil {
		return fail("No VolumePolicy targets StatefulSet %s. `kubectl stowage resize` makes one.", t.set.Name)
	}
	return nil
}

// smallestPolicy is the one that a set would get.
func smallestPolicy(set *appsv1.StatefulSet) *v1alpha1.VolumePolicy {
	return &v1alpha1.VolumePolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name},
		Spec:       v1alpha1.VolumePolicySpec{Target: v1alpha1.Target{StatefulSet: set.Name}, Allow: v1alpha1.AllowOnline},
	}
}

type objectPointer[T any] interface {
	*T
	metav1.Object
}

func named[T any, P objectPointer[T]](objects []T, name string) P {
	for i := range objects {
		if object := P(&objects[i]); object.GetName() == name {
			return object
		}
	}
	return nil
}

func namesOf[T any, P objectPointer[T]](objects []T) []string {
	var names []string
	for i := range objects {
		names = append(names, P(&objects[i]).GetName())
	}
	return names
}
