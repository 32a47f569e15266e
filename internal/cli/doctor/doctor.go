// Package doctor decides what will and will not work in a cluster, from what the plugin has been allowed to see of it.
package doctor

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"stowage.dev/stowage/api/v1alpha1"
)

// Result is how a check came out.
type Result string

const (
	// OK means that it works, or that nothing seen stands in its way.
	OK Result = "ok"
	// Warning means that it works within limits, or once the install has a value.
	Warning Result = "warning"
	// Failed means that it does not work.
	Failed Result = "failed"
	// Unknown comes with a way to find out.
	Unknown Result = "unknown"
)

// Finding is the result of one check, with the remedy unless it is OK.
type Finding struct {
	Check   string `json:"check"`
	Result  Result `json:"result"`
	Message string `json:"message"`
}

func (r Result) because(format string, args ...any) Finding {
	return Finding{Result: r, Message: fmt.Sprintf(format, args...)}
}

// Diagnosis is all that the command shows.
type Diagnosis struct {
	Findings []Finding `json:"findings"`
	Classes  []Class   `json:"storageClasses,omitempty"`
}

// Failed reports whether something is known not to work.
func (d Diagnosis) Failed() bool {
	return slices.ContainsFunc(d.Findings, func(f Finding) bool { return f.Result == Failed })
}

// Facts are what has been seen. What the user may not read is left empty.
type Facts struct {
	// Plugin is the version of this program, and Kubernetes that of the API server.
	Plugin     string
	Kubernetes string
	// OldestKubernetes is the chart's.
	OldestKubernetes *version.Version
	// Namespace is the user's.
	Namespace string
	HasCRDs   bool
	// Operator is nil if there is none, or if OperatorHidden.
	Operator       *Operator
	OperatorHidden bool
	// Policies are those of all namespaces if they may be listed, and otherwise of the user's.
	Policies []v1alpha1.VolumePolicy

	Webhook  Webhook
	Kubelets Kubelets
	Storage  Storage
	Rights   Rights
}

// Operator is Stowage's Deployment.
type Operator struct{ *appsv1.Deployment }

// Installed takes the CRDs for a sign where the Deployment cannot be seen.
func (f Facts) Installed() bool { return f.Operator != nil || (f.OperatorHidden && f.HasCRDs) }

func (o *Operator) release() string { return o.Labels["app.kubernetes.io/version"] }

// otherRelease means that the install need not have what this plugin's chart has, as just before an upgrade.
func (f Facts) otherRelease() bool { return f.Operator != nil && f.Operator.release() != f.Plugin }

const sameRelease = "Run this again after the upgrade, or with the plugin of the operator's release."

// Diagnose makes every check.
func Diagnose(f Facts) Diagnosis {
	var d Diagnosis
	add := func(check string, finding Finding) {
		finding.Check = check
		d.Findings = append(d.Findings, finding)
	}
	add("Kubernetes", f.kubernetes())
	add("Operator", f.operator())
	add("Webhook", f.webhook())
	add("Statistics", f.statistics())
	add("Your rights to install", f.rightsToInstall())
	add("Your rights to use", f.rightsToUse())
	if f.Installed() {
		add("The operator's rights", f.operatorRights())
	}
	if finding, has := f.Storage.caveat(); has {
		add("StorageClasses", finding)
	}
	for i := range f.Storage.Classes.All {
		class, finding := f.Storage.judge(&f.Storage.Classes.All[i])
		d.Classes = append(d.Classes, class)
		add("StorageClass "+class.Name, finding)
	}
	return d
}

func (f Facts) kubernetes() Finding {
	switch running, err := version.ParseGeneric(f.Kubernetes); {
	case err != nil:
		return Unknown.because("The API server gives its version as %q. Check that it is %s or later.", f.Kubernetes, f.OldestKubernetes)
	case running.LessThan(f.OldestKubernetes):
		return Failed.because("It is %s, and the chart needs %s or later. Upgrade the cluster.", f.Kubernetes, f.OldestKubernetes)
	default:
		return OK.because("It is %s.", f.Kubernetes)
	}
}

func (f Facts) operator() Finding {
	o := f.Operator
	switch {
	case o == nil && f.Installed():
		return Unknown.because("Stowage's CRDs are there, but you may not list Deployments. Pass --operator-namespace if you may list them in that namespace, or ask an administrator to run this.")
	case o == nil && len(f.Policies) > 0:
		return Failed.because("There are VolumePolicies, but no Deployment stowage, so nothing acts on them. Install the chart, or correct --operator-namespace.")
	case o == nil:
		return OK.because("It is not installed. The rest is about an install with the chart's defaults.")
	case !f.HasCRDs:
		return Failed.because("Its CRDs are missing. Run `helm upgrade` with crds.install=true, or apply crds.yaml.")
	}
	release, ready, watched := o.release(), o.Status.ReadyReplicas, o.Flag("watch-namespaces")
	switch {
	case o.Spec.Replicas != nil && *o.Spec.Replicas == 0:
		return Failed.because("It is scaled to zero. Run `kubectl -n %s scale deployment stowage --replicas 2`.", o.Namespace)
	case ready == 0:
		return Failed.because("No pod is Ready, so nothing changes. %s", o.whyNotReady())
	case o.Spec.Replicas != nil && ready < *o.Spec.Replicas:
		return Warning.because("Only %d of %d pods are Ready. %s", ready, *o.Spec.Replicas, o.whyNotReady())
	case len(watched) > 0 && !slices.Contains(watched, f.Namespace):
		return Warning.because("It does not serve namespace %s, so a policy there does nothing. Pass -n with one that it serves, such as %s, "+
			"or add %[1]s to the chart's watchNamespaces.", f.Namespace, watched[0])
	case f.otherRelease():
		return Warning.because("It is release %s, and the rest is judged as for this plugin's, %s. Use the plugin of the operator's release.", release, f.Plugin)
	default:
		return OK.because("Release %s is Ready in namespace %s.", release, o.Namespace)
	}
}

func (o *Operator) whyNotReady() string {
	text := fmt.Sprintf("`kubectl -n %s describe pods` shows why.", o.Namespace)
	for _, condition := range o.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			text = "A pod cannot be created: " + condition.Message + "."
		}
	}
	if o.Spec.Template.Spec.HostNetwork {
		text += " With hostNetwork, each replica needs a node where its ports are free, and the namespace the label pod-security.kubernetes.io/enforce=privileged."
	}
	return text
}

// Flag returns the values that the chart has given to one of the manager's flags. A switch has the value true.
func (o *Operator) Flag(name string) (values []string) {
	if o == nil {
		return nil
	}
	for _, container := range o.Spec.Template.Spec.Containers {
		for _, arg := range container.Args {
			if list, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
				values = append(values, strings.Split(list, ",")...)
			} else if arg == "--"+name {
				values = append(values, "true")
			}
		}
	}
	return values
}

func (o *Operator) has(flag string) bool { return len(o.Flag(flag)) > 0 }
