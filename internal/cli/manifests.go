package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/resource"
	kjson "sigs.k8s.io/json"

	"stowage.dev/stowage/internal/kit/untrusted"
)

// manifests are the objects of some files that a plan depends on, in one namespace and in the files' order.
type manifests struct {
	sets []sentSet
	// own are those of Stowage's kinds. They are decoded once their schema has passed them.
	own []document
}

// document is one object of a file.
type document struct {
	*unstructured.Unstructured
	source string
	// position counts through all the files.
	position int
}

func (d document) String() string {
	return fmt.Sprintf("%s %q in %s", d.GetKind(), d.GetName(), d.source)
}

// sentSet is a StatefulSet as its file has it.
type sentSet struct {
	*appsv1.StatefulSet
	position int
	// unknown names the fields that a StatefulSet does not have.
	unknown            error
	nullsRollingUpdate bool
}

// input is all that a plan takes from some files.
type input struct {
	namespaces map[string]*manifests
	classes    []storagev1.StorageClass
	// namesakes name the objects that are left out though they have the name of a kind that a plan reads.
	namesakes []string
}

// readManifests reads files as kubectl apply does.
func readManifests(files []string, defaultNamespace string) (input, error) {
	read := input{namespaces: map[string]*manifests{}}
	documents, err := readDocuments(files, defaultNamespace)
	if err != nil {
		return read, err
	}
	for _, d := range documents {
		if err := read.add(d); err != nil {
			return read, fail("%s cannot be read: %v", d, sentence(err))
		}
	}
	return read, nil
}

func (r *input) add(d document) error {
	into := cmp.Or(r.namespaces[d.GetNamespace()], &manifests{})
	switch kind, err := sortKind(d.GroupVersionKind()); {
	case err != nil || kind == otherKind:
		return err
	case kind == namesakeKind:
		r.namesakes = append(r.namesakes, fmt.Sprintf("%s is left out, as its apiVersion %s is neither Kubernetes' nor Stowage's.", d, d.GetAPIVersion()))
		return nil
	case d.GetName() == "":
		return errors.New("it has no metadata.name")
	case kind == classKind:
		var class storagev1.StorageClass
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(d.Object, &class); err != nil {
			return err
		}
		r.classes = append(r.classes, class)
	case kind == ownKind:
		into.own = append(into.own, d)
	default:
		set, err := decodeSet(d)
		if err != nil {
			return err
		}
		into.sets = append(into.sets, set)
	}
	r.namespaces[d.GetNamespace()] = into
	return nil
}

// readDocuments keeps the last of those that have one kind and name, as an apply does.
func readDocuments(files []string, defaultNamespace string) ([]document, error) {
	infos, err := resource.NewLocalBuilder().Unstructured().
		FilenameParam(false, &resource.FilenameOptions{Filenames: files}).Flatten().Do().Infos()
	if err != nil {
		return nil, err
	}
	type identity struct {
		kind            schema.GroupVersionKind
		namespace, name string
	}
	var documents []document
	places := map[identity]int{}
	for position, info := range infos {
		object, ok := info.Object.(*unstructured.Unstructured)
		if !ok {
			continue
		}
		d := document{Unstructured: object, source: cmp.Or(info.Source, strings.Join(files, ", ")), position: position}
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
		return nil, fail("There are no objects in %s.", strings.Join(files, ", "))
	}
	return documents, nil
}

func decodeSet(d document) (sentSet, error) {
	set := &appsv1.StatefulSet{}
	text, err := json.Marshal(d)
	if err == nil {
		err = untrusted.Check[untrusted.Set](text)
	}
	if err != nil {
		return sentSet{}, err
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
	sent := sentSet{StatefulSet: set, position: d.position, nullsRollingUpdate: named && rollingUpdate == nil}
	if len(unknown) > 0 {
		sent.unknown = errors.New(strings.ReplaceAll(errors.Join(unknown...).Error(), "\n", ", ") + ". Correct that, or remove it")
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
