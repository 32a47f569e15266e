// Package recreate owns the replacement of a StatefulSet by one with new claim templates, while its pods keep running.
//
// For a moment the set does not exist, so a journal holds it. The journal is a Secret, as a pod template may carry
// passwords, and lives in the operator's namespace, where tenants cannot forge one.
package recreate

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/internal/volume/template/pending"
)

const (
	formatVersion  = 2
	journalRole    = "recreate-journal"
	journalKey     = "journal.json"
	namespaceLabel = "stowage.dev/namespace"
)

type step string

const (
	// stepPreparing has a set, the old one or its successor, that the recreate has not deleted. It can be undone.
	stepPreparing step = "Preparing"
	// stepDeleting may or may not have deleted the set.
	stepDeleting step = "Deleting"
	// stepDeleted has: whatever happens to the pods from here on, it was not a user who removed the set.
	stepDeleted step = "Deleted"
	// stepInDoubt found the set and its pods gone, and cannot tell whose delete it was. The journal is the last copy.
	stepInDoubt step = "InDoubt"
	// stepAbandoned found the workload uninstalled while the set was away.
	stepAbandoned step = "Abandoned"
)

// Journal is one recreate.
type Journal struct {
	Version int  `json:"version"`
	Step    step `json:"step"`
	// Set is the StatefulSet as it was before anything was done to it.
	Set    *appsv1.StatefulSet `json:"set"`
	Policy policyRecord        `json:"policy"`
	// Final says that the set has lost its policy, or is about to lose Stowage. Policy is then empty.
	Final bool `json:"final,omitempty"`
	// HadService says that the set's governing Service existed.
	HadService bool `json:"hadService,omitempty"`
	// Stuck says that the old set has been terminating for far too long.
	Stuck bool `json:"stuck,omitempty"`
	// Refusal is what the API server said to the last step, if it refused it.
	Refusal string `json:"refusal,omitempty"`
}

type policyRecord struct {
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
	// SameRelease says that the policy and the set belong to one Helm release.
	SameRelease bool `json:"sameRelease,omitempty"`
}

// Report describes the recreate for a policy's status.
func (j *Journal) Report() *report.Report {
	switch {
	case j.Step == stepAbandoned:
		return report.Stall(v1alpha1.ReasonRecreateFailed,
			"StatefulSet %s seems to have been uninstalled during a recreate, so Stowage did not create it again. Its PVCs are kept, "+
				"and its pods run with no owner. Apply its manifest to adopt them, or delete them.", j.Set.Name)
	case j.Step == stepInDoubt:
		dismiss := "this policy"
		if j.Final {
			dismiss = "that Secret"
		}
		return report.Stall(v1alpha1.ReasonRecreateFailed,
			"StatefulSet %s and its pods were deleted during a recreate, perhaps by a user, so Stowage did not create it again. "+
				"Its PVCs are kept. Apply its manifest, of which Secret %s in Stowage's namespace has a copy, or delete %s.",
			j.Set.Name, secretName(j.Set.UID), dismiss)
	case j.Refusal != "" && j.Step == stepDeleted:
		return report.Stall(v1alpha1.ReasonRecreateFailed,
			"StatefulSet %s cannot be created again: %s. Its pods and PVCs are intact. Apply its manifest, or change the rule: "+report.FindRule+".", j.Set.Name, j.Refusal)
	case j.Refusal != "":
		return report.Stall(v1alpha1.ReasonRecreateFailed,
			"StatefulSet %s cannot be recreated: %s. Either %s, or change the rule: "+report.FindRule+".", j.Set.Name, j.Refusal, j.wayOut())
	case j.Stuck && j.Step == stepDeleted:
		return report.Stall(v1alpha1.ReasonRecreateFailed,
			"StatefulSet %s is being recreated, but the garbage collector has not released its pods. Check the controller manager, "+
				"and that its user is in the chart's controllerUsers.garbageCollector; removing the StatefulSet's annotation %s lifts that check.",
			j.Set.Name, v1alpha1.RecreatingAnnotation)
	}
	return template.Recreating(j.Set.Name)
}

// wayOut says how to do without the recreate.
func (j *Journal) wayOut() string {
	if len(statefulset.ChangedFields(j.Set)) > 0 {
		return "revert the edit"
	}
	if j.Final || statefulset.Reshaping(j.Set) {
		return "revert the edit of its claim templates"
	}
	return "set spec.templateSync to Keep"
}

// OutdatedBy reports whether a set of the same name asks for something else in a claim template that both have.
func (j *Journal) OutdatedBy(set *appsv1.StatefulSet) bool {
	journalled, _, _ := pending.Templates(j.Set) // An unreadable pending edit asks for nothing.
	asked, _, _ := pending.Templates(set)
	return slices.ContainsFunc(asked, func(now corev1.PersistentVolumeClaim) bool {
		return slices.ContainsFunc(journalled, func(then corev1.PersistentVolumeClaim) bool {
			return then.Name == now.Name && !equality.Semantic.DeepEqual(then.Spec, now.Spec)
		})
	})
}

// AtRest reports whether the recreate has given up, and keeps the journal only for a user.
func (j *Journal) AtRest() bool { return j.Step == stepInDoubt || j.Step == stepAbandoned }

// Read returns the journal in a Secret, or nil if it holds something else.
func Read(secret *corev1.Secret) (*Journal, error) {
	if secret.Labels[v1alpha1.RoleLabel] != journalRole {
		return nil, nil
	}
	var journal Journal
	if err := json.Unmarshal(secret.Data[journalKey], &journal); err != nil {
		return nil, fmt.Errorf("journal %s: %w", secret.Name, err)
	}
	if (journal.Version != formatVersion && journal.Version != retainingVersion) || journal.Set == nil {
		return nil, fmt.Errorf("journal %s: format version %d is unknown to this release, or the StatefulSet is missing", secret.Name, journal.Version)
	}
	return &journal, nil
}

func (j *Journal) writeTo(secret *corev1.Secret) error {
	text, err := json.Marshal(j)
	secret.Data = map[string][]byte{journalKey: text}
	return err
}

// Journals are the recreates under way.
type Journals struct {
	Client  client.Client
	Cluster observe.Cluster
	// Namespace is the operator's own.
	Namespace string
	CallOffs  *CallOffs
}

// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update;delete,namespace=stowage-system,roleName=stowage

// InNamespace returns the journals for a namespace's sets, from the cache.
func (js Journals) InNamespace(ctx context.Context, namespace string) ([]*Journal, error) {
	var secrets corev1.SecretList
	ours := client.MatchingLabels{v1alpha1.RoleLabel: journalRole, namespaceLabel: namespace}
	if err := js.Cluster.Cache.List(ctx, &secrets, client.InNamespace(js.Namespace), ours); err != nil {
		return nil, err
	}
	var journals []*Journal
	for i := range secrets.Items {
		journal, err := Read(&secrets.Items[i])
		if err != nil {
			return nil, err
		}
		journals = append(journals, journal)
	}
	return journals, nil
}

// Has reports whether a set's recreate is under way, from the cache.
func (js Journals) Has(ctx context.Context, set *appsv1.StatefulSet) (bool, error) {
	secret, err := observe.Find[corev1.Secret](ctx, js.Cluster.Cache, js.Namespace, secretName(set.UID))
	return secret != nil, err
}

func (js Journals) create(ctx context.Context, journal *Journal) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: js.Namespace,
		Name:      secretName(journal.Set.UID),
		Labels:    map[string]string{v1alpha1.RoleLabel: journalRole, namespaceLabel: journal.Set.Namespace, v1alpha1.NoBackupLabel: "true"},
	}}
	if err := journal.writeTo(secret); err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(js.Client.Create(ctx, secret))
}

func secretName(set types.UID) string { return "recreate-" + string(set) }
