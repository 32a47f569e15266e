package compatibility

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"stowage.dev/stowage/test/must"
)

// harmless has the findings that refuse nothing that an earlier release took, such as a rule about a new field. The key
// is the finding as the test prints it, and the value says why.
var harmless = map[string]string{
	"VolumePolicy.spec: has the new rule !has(self.target.deployment) || !has(self.onDrain) || self.onDrain != 'Move'":                                                      "deployment is new",
	"VolumePolicy.spec: has the new rule !has(self.target.deployment) || !has(self.volumes) || self.volumes.all(v, !has(v.from) && !has(v.mayStart) && !has(v.autoShrink))": "deployment is new",
	"VolumePolicy.spec.target: has the new rule [has(self.statefulSet), has(self.selector), has(self.claimSelector), has(self.deployment)].exists_one(set, set)":            "deployment is new",
	"VolumeChange.spec: has the new rule [has(self.statefulSet), has(self.selectedClaim), has(self.deployment)].exists_one(set, set)":                                       "statefulSet was required, and selectedClaim is new",
	"VolumeChange.spec: has the new rule !has(self.statefulSet) || has(self.pod)":                                                                                           "pod was required",
	"VolumeChange.spec: has the new rule !has(self.selectedClaim) || (self.operation == 'Grow' && self.expansion == 'Online')":                                              "selectedClaim is new",
	"VolumePolicy.spec: has the new rule !has(self.onDrain) || self.onDrain != 'Move' || self.allow in ['Move', 'Shrink']":                                                  "onDrain is new",

	"VolumePolicy.spec: has the new rule !has(self.volumes) || self.volumes.all(v, !has(v.autoShrink) || (self.allow == 'Shrink' && (!has(v.allow) || v.allow == 'Shrink')))": "autoShrink is new",
}

func TestTheCRDsChangeOnlyCompatibly(t *testing.T) {
	present, found := presentCRDs(t), []string{}
	for _, s := range stored(t, "crds.jsonl") {
		var released crd
		must.Succeed(t, json.Unmarshal(s.text, &released))
		for _, finding := range breaksOf(&released, present[released.Spec.Names.Kind]) {
			found = append(found, finding)
			if harmless[finding] == "" {
				t.Errorf("Since %s, %s", s.release, finding)
			}
		}
	}
	for finding := range harmless {
		if !slices.Contains(found, finding) {
			t.Errorf("This is listed as harmless, but is no longer found: %s", finding)
		}
	}
}

func schemaOf(c *crd) *schema { return c.Spec.Versions[0].Schema.OpenAPIV3Schema }

// at edits the schema of a field. In the path, [] stands for a list's items or a map's values.
func at(path string, edit func(*schema)) func(*crd) {
	var descend func(s *schema, names []string)
	descend = func(s *schema, names []string) {
		switch {
		case len(names) == 0:
			edit(s)
		case names[0] == "[]" && s.Items != nil:
			descend(s.Items.Schema, names[1:])
		case names[0] == "[]":
			descend(s.AdditionalProperties.Schema, names[1:])
		default:
			property := s.Properties[names[0]]
			descend(&property, names[1:])
			s.Properties[names[0]] = property
		}
	}
	return func(c *crd) { descend(schemaOf(c), strings.Fields(path)) }
}

func TestWhatCountsAsABreak(t *testing.T) {
	word := apiextensionsv1.JSON{Raw: []byte(`"Word"`)}
	for name, c := range map[string]struct {
		edit func(*crd)
		want string
	}{
		"a removed field":      {at("spec volumes []", func(s *schema) { delete(s.Properties, "size") }), ".spec.volumes[].size: is gone"},
		"another type":         {at("spec paused", func(s *schema) { s.Type = "string" }), ".spec.paused: has another Type"},
		"a map's other values": {at("spec target selector matchLabels []", func(s *schema) { s.Type = "integer" }), ".spec.target.selector.matchLabels[]: has another Type"},
		"a required field":     {at("spec", func(s *schema) { s.Required = append(s.Required, "paused") }), ".spec.paused: is now required"},
		"a value fewer":        {at("spec allow", func(s *schema) { s.Enum = s.Enum[1:] }), ".spec.allow: has another Enum"},
		"a first enum":         {at("status claims [] state", func(s *schema) { s.Enum = append(s.Enum, word) }), ".status.claims[].state: has another Enum"},
		"another default":      {at("spec allow", func(s *schema) { s.Default = &word }), ".spec.allow: has another Default"},
		"no default":           {at("spec allow", func(s *schema) { s.Default = nil }), ".spec.allow: has another Default"},
		"a lower maximum":      {at("spec volumes", func(s *schema) { *s.MaxItems-- }), ".spec.volumes: has another MaxItems"},
		"a first maximum":      {at("status claims", func(s *schema) { s.MaxItems = new(int64(9)) }), ".status.claims: has another MaxItems"},
		"a higher minimum":     {at("spec maxUnavailable", func(s *schema) { *s.Minimum++ }), ".spec.maxUnavailable: has another Minimum"},
		"another pattern":      {at("spec volumes [] name", func(s *schema) { s.Pattern = "^a$" }), ".spec.volumes[].name: has another Pattern"},
		"another kind of list": {at("spec volumes", func(s *schema) { s.XListType = new("atomic") }), ".spec.volumes: has another XListType"},
		"a changed rule":       {at("spec target", func(s *schema) { s.XValidations[0].Rule = "false" }), ".spec.target: has the new rule false"},
		"another scope":        {func(c *crd) { c.Spec.Scope = apiextensionsv1.ClusterScoped }, ": has another name or scope"},
		"no short name":        {func(c *crd) { c.Spec.Names.ShortNames = nil }, ": no longer answers to vpol"},
		"a version not served": {func(c *crd) { c.Spec.Versions[0].Served = false }, ": no longer serves v1alpha1"},
		"no status":            {func(c *crd) { c.Spec.Versions[0].Subresources = nil }, ": has other subresources"},

		"an optional field": {edit: at("spec", func(s *schema) { s.Properties["more"] = schema{Type: "object", Required: []string{"name"}} })},
		"nothing required":  {edit: at("spec", func(s *schema) { s.Required = nil })},
		"a value more":      {edit: at("spec allow", func(s *schema) { s.Enum = append(s.Enum, word) })},
		"a higher maximum":  {edit: at("spec volumes", func(s *schema) { *s.MaxItems++ })},
		"a lower minimum":   {edit: at("spec maxUnavailable", func(s *schema) { *s.Minimum-- })},
		"no limits":         {edit: at("spec volumes [] name", func(s *schema) { s.Pattern, s.MaxLength = "", nil })},
		"no rules":          {edit: at("spec target", func(s *schema) { s.XValidations = nil })},
		"other words":       {edit: at("spec target", func(s *schema) { s.Description, s.XValidations[0].Message = "other", "other" })},
	} {
		t.Run(name, func(t *testing.T) {
			was := policyOfTheFirstRelease(t)
			is := was.DeepCopy()
			c.edit(is)
			if got := strings.TrimPrefix(strings.Join(breaksOf(was, is), "\n"), "VolumePolicy"); got != c.want {
				t.Errorf("Got %q, want %q.", got, c.want)
			}
		})
	}
	if got := breaksOf(policyOfTheFirstRelease(t), nil); !slices.Equal(got, breaks{"VolumePolicy: is gone"}) {
		t.Errorf("Got %q for a removed kind.", got)
	}
}

func policyOfTheFirstRelease(t *testing.T) *crd {
	for _, s := range stored(t, "crds.jsonl") {
		var released crd
		if must.Succeed(t, json.Unmarshal(s.text, &released)); s.release == "0.1.0" && released.Spec.Names.Kind == "VolumePolicy" {
			return &released
		}
	}
	t.Fatal("There is no such sample.")
	return nil
}
