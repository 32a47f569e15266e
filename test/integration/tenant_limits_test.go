package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// apiField is one place in one of the API's kinds.
type apiField struct {
	path   string
	kind   reflect.Type
	schema apiextensionsv1.JSONSchemaProps
	// rules are the schema's own, and those of the list that it is in.
	rules string
}

func generatedCRDs(t *testing.T) (crds []apiextensionsv1.CustomResourceDefinition) {
	t.Helper()
	files, err := filepath.Glob(chartFolder + "/generated/stowage.dev_*.yaml")
	if len(files) == 0 {
		t.Fatalf("Found no CRDs: %v", err)
	}
	for _, file := range files {
		var crd apiextensionsv1.CustomResourceDefinition
		text, err := os.ReadFile(file)
		if err != nil || yaml.Unmarshal(text, &crd) != nil {
			t.Fatalf("Cannot read %s: %v", file, err)
		}
		crds = append(crds, crd)
	}
	return crds
}

// apiFields walks each kind's Go type beside its schema.
func apiFields(t *testing.T) (fields []apiField) {
	t.Helper()
	for _, crd := range generatedCRDs(t) {
		name := crd.Spec.Names.Kind
		root := apiField{path: name, kind: scheme.KnownTypes(v1alpha1.GroupVersion)[name], schema: *crd.Spec.Versions[0].Schema.OpenAPIV3Schema}
		fields = append(fields, root.walk()...)
	}
	return fields
}

func (f apiField) walk() []apiField {
	if f.kind.Kind() == reflect.Pointer {
		f.kind = f.kind.Elem()
	}
	for _, rule := range f.schema.XValidations {
		f.rules += rule.Rule
	}
	found := []apiField{f}
	switch {
	case f.schema.Items != nil:
		found = append(found, apiField{path: f.path + "[]", kind: f.kind.Elem(), schema: *f.schema.Items.Schema, rules: f.rules}.walk()...)
	case f.schema.AdditionalProperties != nil:
		found = append(found, apiField{path: f.path + "[]", kind: f.kind.Elem(), schema: *f.schema.AdditionalProperties.Schema}.walk()...)
	case len(f.schema.Properties) > 0:
		for field := range f.kind.Fields() {
			if field.Type != reflect.TypeFor[metav1.TypeMeta]() && field.Type != reflect.TypeFor[metav1.ObjectMeta]() {
				found = append(found, f.child(field).walk()...)
			}
		}
	}
	return found
}

func (f apiField) child(field reflect.StructField) apiField {
	child := apiField{path: f.path, kind: field.Type, schema: f.schema}
	if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" {
		child.path, child.schema = f.path+"."+key, f.schema.Properties[key]
	}
	if strings.HasSuffix(f.path, "[]") {
		child.rules = f.rules
	}
	// The rule of a size in a list stands on its struct.
	for _, rule := range f.schema.XValidations {
		if _, own, found := strings.Cut(rule.Rule, "].all(v, string(v)"); found && f.path+rule.FieldPath == child.path {
			child.rules = "string(self)" + own
		}
	}
	return child
}

var ruleOfText = regexp.MustCompile(`^string\(self\)\.matches\('([^']+)'\)`)

// accepts goes by the length and the patterns, which are Go's in the API server too.
func (f apiField) accepts(text string) bool {
	patterns := []string{f.schema.Pattern}
	for _, part := range f.schema.AllOf {
		patterns = append(patterns, part.Pattern)
	}
	if match := ruleOfText.FindStringSubmatch(f.rules); match != nil {
		patterns = append(patterns, match[1])
	}
	return (f.schema.MaxLength == nil || int64(len(text)) <= *f.schema.MaxLength) &&
		!slices.ContainsFunc(patterns, func(pattern string) bool { return !regexp.MustCompile(pattern).MatchString(text) })
}

// A name without one is looked for in the namespace of the object that has it.
func TestTenantsHaveNoFieldForANamespace(t *testing.T) {
	t.Parallel()
	for _, f := range apiFields(t) {
		if strings.HasPrefix(f.path, "ClusterVolumePolicy.") {
			continue // No role of a namespace can write that kind.
		}
		// Stowage only copies that one into a claim, where Kubernetes asks the other namespace for its consent.
		if strings.Contains(strings.ToLower(f.path), "namespace") && !strings.HasSuffix(f.path, ".claimTemplate.spec.dataSourceRef.namespace") {
			t.Errorf("%s may name another namespace.", f.path)
		}
	}
}

// One object that Go cannot decode, or takes minutes over, stops the watch of its kind for every namespace.
func TestTenantsObjectsAlwaysDecode(t *testing.T) {
	t.Parallel()
	for _, f := range apiFields(t) {
		var safe bool
		switch f.kind {
		case reflect.TypeFor[resource.Quantity]():
			safe = f.accepts("20Gi") && !slices.ContainsFunc([]string{"1e-99999", "1e99999", "1e9.5", "1" + strings.Repeat("0", 200)}, f.accepts)
		case reflect.TypeFor[metav1.Time]():
			safe = strings.Contains(f.rules, "getFullYear()")
		case reflect.TypeFor[metav1.Duration]():
			safe = strings.Contains(f.rules, "self.matches('^([0-9]{1,5}")
		case reflect.TypeFor[runtime.RawExtension]():
			safe = true
		default:
			decodesItself := reflect.PointerTo(f.kind).Implements(reflect.TypeFor[json.Unmarshaler]())
			ranged := (f.schema.Minimum != nil && f.schema.Maximum != nil) || strings.Contains(f.rules, f.path[strings.LastIndex(f.path, ".")+1:])
			safe = !decodesItself && (f.kind.Kind() != reflect.Int32 || ranged)
		}
		if !safe {
			t.Errorf("The schema of %s lets in what a %s may not hold.", f.path, f.kind)
		}
	}
}

// numberedEntries is a list's or a map's content.
func numberedEntries(count int, format string) string {
	var entries []string
	for n := range count {
		entries = append(entries, fmt.Sprintf(format, n))
	}
	return strings.Join(entries, ", ")
}

func selectingNames(count int) string {
	return `{"selector": {"matchExpressions": [{"key": "a", "operator": "In", "values": [` + numberedEntries(count, `"n%d"`) + `]}]}}`
}

func TestTenantsLimitsAreWhereTheDocsSay(t *testing.T) {
	s := newScene(t)
	settings := func(count int) string {
		return `{"config": {` + numberedEntries(count, `"s%d": "`+strings.Repeat("a", 1024)+`"`) + `}}`
	}
	for name, c := range map[string]struct {
		kind  string
		limit int
		spec  func(int) string
	}{
		"volumes": {"VolumePolicy", 64, func(n int) string {
			return `{"target": {"statefulSet": "db"}, "volumes": [` + numberedEntries(n, `{"name": "v%d"}`) + `]}`
		}},
		"labels": {"VolumePolicy", 64, func(n int) string {
			return `{"target": {"selector": {"matchLabels": {` + numberedEntries(n, `"k%d": "a"`) + `}}}}`
		}},
		"expressions": {"VolumePolicy", 64, func(n int) string {
			return `{"target": {"claimSelector": {"matchExpressions": [` + numberedEntries(n, `{"key": "k%d", "operator": "Exists"}`) + `]}}}`
		}},
		"values":   {"VolumePolicy", 1000, func(n int) string { return `{"target": ` + selectingNames(n) + `}` }},
		"shards":   {"ValkeyCluster", 100, func(n int) string { return fmt.Sprintf(`{"shards": %d}`, n) }},
		"replicas": {"ValkeyCluster", 5, func(n int) string { return fmt.Sprintf(`{"replicas": %d}`, n) }},
		"users": {"ValkeyCluster", 64, func(n int) string {
			return `{"users": [` + numberedEntries(n, `{"name": "u%d", "rules": "", "passwordSecret": {"name": "a"}}`) + `]}`
		}},
		"KiB of Valkey's config": {"ValkeyCluster", 64, settings},
		"members":                {"EtcdCluster", 7, func(n int) string { return fmt.Sprintf(`{"members": %d}`, n|1) }},
		"KiB of etcd's config":   {"EtcdCluster", 64, settings},
		"nodes":                  {"VaultService", 9, func(n int) string { return fmt.Sprintf(`{"nodes": %d}`, n) }},
		"Vault's config":         {"VaultService", 64 << 10, func(n int) string { return `{"config": "` + strings.Repeat("#", n) + `"}` }},
		"a quantity":             {"VaultService", 30, func(n int) string { return `{"resources": {"limits": {"cpu": "` + strings.Repeat("1", n) + `"}}}` }},
	} {
		plural := strings.Replace(strings.ToLower(c.kind)+"s", "ys", "ies", 1)
		try := func(n int) error {
			return dryRun(t, s.post(plural), manifest(c.kind, c.spec(n)), &metav1.PartialObjectMetadata{})
		}
		if at, past := try(c.limit), try(c.limit+1); at != nil || !apierrors.IsInvalid(past) {
			t.Errorf("%s: %d gives %v, and one more %v.", name, c.limit, at, past)
		}
	}
}

// The policy is stored under a copy of the CRD from before its selector had limits, which then gets them.
func TestTenantsStoredPolicyPastALimitKeepsWorking(t *testing.T) {
	s := newScene(t)
	crds := generatedCRDs(t)
	crd := crds[slices.IndexFunc(crds, func(crd apiextensionsv1.CustomResourceDefinition) bool { return crd.Spec.Names.Kind == "VolumePolicy" })]
	group := s.namespace + ".example.com"
	crd.Name, crd.Spec.Group, crd.Spec.Names = "copies."+group, group, apiextensionsv1.CustomResourceDefinitionNames{Kind: "Copy", Plural: "copies"}
	earlier := crd.DeepCopy()
	target := earlier.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties["target"].Properties
	selector := target["selector"]
	selector.XValidations = nil
	target["selector"] = selector
	apply := func(path, name string, body []byte) error {
		return s.api().Patch(types.ApplyPatchType).AbsPath(path, name).Param("fieldManager", owner).Body(body).Do(t.Context()).Error()
	}
	define := func(crd *apiextensionsv1.CustomResourceDefinition) {
		text, err := json.Marshal(crd)
		must.Succeed(s, err)
		must.Succeed(s, apply("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd.Name, text))
	}
	path := fmt.Sprintf("/apis/%s/v1alpha1/namespaces/%s/copies", group, s.namespace)
	store := func(name, more string) error {
		return apply(path, name, fmt.Appendf(nil, `{"apiVersion": "%s/v1alpha1", "kind": "Copy", "metadata": {"name": %q}, "spec": {%s "target": %s}}`,
			group, name, more, selectingNames(1001)))
	}
	define(earlier)
	must.Await(s, "the policy to be stored", func() (bool, any) { err := store(db, ""); return err == nil, err })

	define(&crd)
	tries := 0
	must.Await(s, "the limit to hold for a new policy", func() (bool, any) {
		tries++
		err := store(fmt.Sprint("new-", tries), "")
		return apierrors.IsInvalid(err), err
	})

	must.Succeed(s, store(db, `"paused": true,`))
	must.Succeed(s, s.api().Patch(types.MergePatchType).AbsPath(path, db, "status").Body([]byte(`{"status": {"observedGeneration": 2}}`)).Do(t.Context()).Error())
}
