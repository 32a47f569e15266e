// Package manifest owns the reading of files, and what an apply of them makes of stored objects. It asks nothing of a cluster.
package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/resource"
	kjson "sigs.k8s.io/json"

	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/kit/untrusted"
)

// Namespace has the objects of some files that a plan depends on, in one namespace and in the files' order.
type Namespace struct {
	Sets   []Set
	Claims []corev1.PersistentVolumeClaim
	// Deployments have only their metadata.
	Deployments []metav1.ObjectMeta
	// Own are those of Stowage's kinds. They are decoded once their schema has passed them.
	Own []Document
}

// Document is one object of a file.
type Document struct {
	*unstructured.Unstructured
	source string
	// Position counts through all the files.
	Position int
}

func (d Document) String() string {
	return fmt.Sprintf("%s %q in %s", d.GetKind(), d.GetName(), d.source)
}

// Set is a StatefulSet as its file has it.
type Set struct {
	*appsv1.StatefulSet
	Position int
	// Unknown names the fields that a StatefulSet does not have.
	Unknown            error
	nullsRollingUpdate bool
}

// Files are all that a plan takes from some files.
type Files struct {
	Namespaces map[string]*Namespace
	Classes    []storagev1.StorageClass
	// ClusterPolicies are decoded once their schema has passed them.
	ClusterPolicies []Document
	// Namesakes name the objects that are left out though they have the name of a kind that a plan reads.
	Namesakes []string
}

// Read reads files as kubectl apply does.
func Read(files []string, defaultNamespace string) (Files, error) {
	read := Files{Namespaces: map[string]*Namespace{}}
	documents, err := readDocuments(files, defaultNamespace)
	if err != nil {
		return read, err
	}
	for _, d := range documents {
		if err := read.add(d); err != nil {
			return read, failure.New("%s cannot be read: %v", d, sentence(err))
		}
	}
	return read, nil
}

func (r *Files) add(d Document) error {
	into := cmp.Or(r.Namespaces[d.GetNamespace()], &Namespace{})
	switch kind, err := sortKind(d.GroupVersionKind()); {
	case err != nil || kind == otherKind:
		return err
	case kind == namesakeKind:
		r.Namesakes = append(r.Namesakes, fmt.Sprintf("%s is left out, as its apiVersion %s is neither Kubernetes' nor Stowage's.", d, d.GetAPIVersion()))
		return nil
	case d.GetName() == "":
		return errors.New("it has no metadata.name")
	case kind == classKind:
		var class storagev1.StorageClass
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(d.Object, &class); err != nil {
			return err
		}
		r.Classes = append(r.Classes, class)
	case kind == claimKind:
		var claim corev1.PersistentVolumeClaim
		text, err := json.Marshal(d)
		if err := cmp.Or(err, untrusted.Unmarshal[untrusted.Claim](text, &claim)); err != nil {
			return err
		}
		into.Claims = append(into.Claims, claim)
	case kind == deploymentKind:
		into.Deployments = append(into.Deployments, metav1.ObjectMeta{Name: d.GetName(), Labels: d.GetLabels(), Annotations: d.GetAnnotations()})
	case d.GetKind() == cluster.ClusterPolicyKind:
		r.ClusterPolicies = append(r.ClusterPolicies, d)
		return nil
	case kind == ownKind:
		into.Own = append(into.Own, d)
	default:
		set, err := decodeSet(d)
		if err != nil {
			return err
		}
		into.Sets = append(into.Sets, set)
	}
	r.Namespaces[d.GetNamespace()] = into
	return nil
}

// readDocuments keeps the last of those that have one kind and name, as an apply does.
func readDocuments(files []string, defaultNamespace string) ([]Document, error) {
	infos, err := resource.NewLocalBuilder().Unstructured().
		FilenameParam(false, &resource.FilenameOptions{Filenames: files}).Flatten().Do().Infos()
	if err != nil {
		return nil, err
	}
	type identity struct {
		kind            schema.GroupVersionKind
		namespace, name string
	}
	var documents []Document
	places := map[identity]int{}
	for position, info := range infos {
		object, ok := info.Object.(*unstructured.Unstructured)
		if !ok {
			continue
		}
		d := Document{Unstructured: object, source: cmp.Or(info.Source, strings.Join(files, ", ")), Position: position}
		d.SetNamespace(cmp.Or(info.Namespace, defaultNamespace))
		key := identity{d.GroupVersionKind(), d.GetNamespace(), d.GetName()}
		if i, seen := places[key]; seen {
			documents[i] = d
		} else {
			places[key], documents = len(documents), append(documents, d)
		}
	}
	// A helm template that failed must not pass for a change that is safe.
	if len(documents) == 0 {
		return nil, failure.New("There are no objects in %s.", strings.Join(files, ", "))
	}
	return documents, nil
}

func decodeSet(d Document) (Set, error) {
	set := &appsv1.StatefulSet{}
	text, err := json.Marshal(d)
	if err == nil {
		err = untrusted.Check[untrusted.Set](text)
	}
	if err != nil {
		return Set{}, err
	}
	unknown, err := kjson.UnmarshalStrict(text, set)
	// An export of a live set has these, and an apply passes over them.
	set.UID, set.Status, set.ManagedFields = "", appsv1.StatefulSetStatus{}, nil
	// Without the API server's defaults, these would look edited.
	set.Spec.PodManagementPolicy = cmp.Or(set.Spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	for i := range set.Spec.VolumeClaimTemplates {
		spec := &set.Spec.VolumeClaimTemplates[i].Spec
		spec.VolumeMode = cmp.Or(spec.VolumeMode, new(corev1.PersistentVolumeFilesystem))
	}
	rollingUpdate, named, _ := unstructured.NestedFieldNoCopy(d.Object, rollingUpdatePath...)
	sent := Set{StatefulSet: set, Position: d.Position, nullsRollingUpdate: named && rollingUpdate == nil}
	if len(unknown) > 0 {
		sent.Unknown = errors.New(strings.ReplaceAll(errors.Join(unknown...).Error(), "\n", ", ") + ". Correct that, or remove it")
	}
	return sent, err
}

// sentence ends an error with a full stop, unless it has ended already.
func sentence(err error) string {
	if strings.HasSuffix(err.Error(), "?") {
		return err.Error()
	}
	return strings.TrimSuffix(err.Error(), ".") + "."
}
