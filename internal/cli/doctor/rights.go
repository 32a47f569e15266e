package doctor

import (
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/charts"
)

// Right is one question to the API server's authorizer.
type Right = authorizationv1.ResourceAttributes

// Rights lists those that are lacking.
type Rights struct {
	Install, Use, Operator []Right
	// OperatorHidden means that the user may not ask about another's.
	OperatorHidden bool
}

// rights takes resources as kubectl does, such as deployments.apps or nodes/stats.
func rights(namespace, verbs string, resources ...string) (all []Right) {
	for _, text := range resources {
		name := schema.ParseGroupResource(text)
		resource, subresource, _ := strings.Cut(name.Resource, "/")
		for verb := range strings.FieldsSeq(verbs) {
			all = append(all, Right{Namespace: namespace, Verb: verb, Group: name.Group, Resource: resource, Subresource: subresource})
		}
	}
	return all
}

// ToInstall are the rights to make the chart's objects, with its default values.
func ToInstall(namespace string) []Right {
	const admission, rbac = ".admissionregistration.k8s.io", "." + rbacv1.GroupName
	return slices.Concat(
		rights("", "get create patch", "customresourcedefinitions.apiextensions.k8s.io", "clusterroles"+rbac, "clusterrolebindings"+rbac,
			"mutatingwebhookconfigurations"+admission, "validatingadmissionpolicies"+admission, "validatingadmissionpolicybindings"+admission,
			"priorityclasses.scheduling.k8s.io"),
		rights(namespace, "get create patch", "deployments.apps", "services", "secrets", "serviceaccounts", "poddisruptionbudgets.policy",
			"roles"+rbac, "rolebindings"+rbac),
		// An admission policy reads VolumeChanges, which is no known kind yet.
		rights("", "get list", "*."+v1alpha1.GroupVersion.Group),
		// Helm keeps its releases in these.
		rights(namespace, "list update", "secrets"),
	)
}

// ToGrant lets a user make and bind roles with rights that the user lacks.
func ToGrant() []Right {
	return rights("", "escalate bind", "clusterroles."+rbacv1.GroupName, "roles."+rbacv1.GroupName)
}

// ToUse are the rights to edit a set and to run the plugin's commands. Nobody has those on Stowage's kinds before its roles exist.
func (f Facts) ToUse() []Right {
	needed := slices.Concat(rights(f.Namespace, "list patch", "statefulsets.apps"), rights(f.Namespace, "get list", "pods"),
		rights(f.Namespace, "list", "persistentvolumeclaims"), rights("", "list", "storageclasses.storage.k8s.io"))
	if f.Installed() {
		group := "." + v1alpha1.GroupVersion.Group
		needed = slices.Concat(rights(f.Namespace, "get list create patch", "volumepolicies"+group), rights(f.Namespace, "list", "volumechanges"+group), needed)
	}
	return needed
}

// Needs are the rights that the chart gives to an operator with these flags, or with none if it is nil.
func (o *Operator) Needs(namespace string) ([]Right, error) {
	everywhere, own, err := charts.Rules(o.Flag("disable-controllers"))
	needed := rightsIn(namespace, own)
	watched := o.Flag("watch-namespaces")
	if len(watched) == 0 {
		watched = []string{""}
	}
	// A ClusterRole also answers for what has no namespace when it is asked about in one.
	for _, namespace := range watched {
		needed = append(needed, rightsIn(namespace, everywhere)...)
	}
	switch {
	case o.has("prometheus-url"):
		needed = slices.DeleteFunc(needed, func(right Right) bool { return right.Subresource == "stats" })
	case o.has("usage-insecure-skip-verify"):
		needed = append(needed, Right{Namespace: namespace, Verb: "create", Resource: "serviceaccounts", Subresource: "token", Name: "stowage-statistics"})
	}
	return needed, err
}

func rightsIn(namespace string, rules []rbacv1.PolicyRule) (all []Right) {
	for _, rule := range rules {
		names := rule.ResourceNames
		if len(names) == 0 {
			names = []string{""}
		}
		for _, right := range rights(namespace, strings.Join(rule.Verbs, " "), rule.Resources...) {
			for _, right.Group = range rule.APIGroups {
				for _, right.Name = range names {
					if !slices.Contains(all, right) {
						all = append(all, right)
					}
				}
			}
		}
	}
	return all
}

// describe names the first few, by resource.
func describe(lacking []Right) string {
	const most = 4
	var objects []string
	verbs := map[string][]string{}
	for _, right := range lacking {
		object := strings.TrimSuffix(right.Resource+"/"+right.Subresource, "/")
		if right.Namespace != "" {
			object += " in " + right.Namespace
		}
		if verbs[object] == nil {
			objects = append(objects, object)
		}
		verbs[object] = append(verbs[object], right.Verb)
	}
	var parts []string
	for _, object := range objects[:min(len(objects), most)] {
		parts = append(parts, strings.Join(verbs[object], ", ")+" "+object)
	}
	if len(objects) > most {
		parts = append(parts, fmt.Sprintf("and permissions on %d more", len(objects)-most))
	}
	return strings.Join(parts, "; ")
}

func (f Facts) rightsToInstall() Finding {
	switch lacking := f.Rights.Install; {
	case len(lacking) == 0:
		return OK.because("You may install and upgrade the chart.")
	case f.Installed():
		return Warning.because("You lack: %s. Leave upgrades of Stowage to a cluster-admin.", describe(lacking))
	default:
		return Failed.because("You lack: %s. Ask a cluster-admin to install the chart.", describe(lacking))
	}
}

func (f Facts) rightsToUse() Finding {
	lacking := f.Rights.Use
	if len(lacking) == 0 {
		return OK.because("You may change volumes in namespace %s.", f.Namespace)
	}
	var remedies []string
	if slices.ContainsFunc(lacking, func(right Right) bool { return right.Namespace != "" }) {
		remedies = append(remedies, "the ClusterRole edit in namespace "+f.Namespace+", which includes stowage-edit unless the chart has aggregateRoles=false")
	}
	if slices.ContainsFunc(lacking, func(right Right) bool { return right.Namespace == "" }) {
		remedies = append(remedies, "a ClusterRole that lists storageclasses, which plan needs")
	}
	return Warning.because("You lack: %s. Ask for %s.", describe(lacking), strings.Join(remedies, ", and for "))
}

func (f Facts) operatorRights() Finding {
	switch lacking := f.Rights.Operator; {
	case f.Operator == nil || f.Rights.OperatorHidden:
		return Unknown.because("This check needs permission to list Deployments and create SubjectAccessReviews. Have an administrator run this.")
	case len(lacking) > 0 && f.otherRelease():
		return Unknown.because("It lacks permissions that this plugin's release needs, though its own release may not need them: %s. %s", describe(lacking), sameRelease)
	case len(lacking) > 0:
		return Failed.because("It lacks: %s. Run `helm upgrade` or apply install.yaml again, which restores its roles.", describe(lacking))
	default:
		return OK.because("It has all that it needs.")
	}
}
