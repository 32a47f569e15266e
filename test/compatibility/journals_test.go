package compatibility

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/internal/volume/template/recreate"
	"stowage.dev/stowage/test/must"
)

func TestAJournalIsReadWholeAtEveryStep(t *testing.T) {
	sampled := sets.New[string]()
	for _, s := range stored(t, "journals.jsonl") {
		var secret corev1.Secret
		must.Succeed(t, json.Unmarshal(s.text, &secret))
		journal, err := recreate.Read(&secret)
		if journal == nil {
			t.Fatalf("%s is not read as a journal: %v", s.name, err)
		}
		sampled.Insert(string(journal.Step))
		written, err := json.Marshal(journal)
		must.Succeed(t, err)
		if paths := lost(t, secret.Data["journal.json"], written); len(paths) > 0 {
			t.Errorf("Writing %s back loses %s.", s.name, paths)
		}
	}
	known := journalSteps(t)
	if missing := known.Difference(sampled); missing.Len() > 0 {
		t.Errorf("There is no sample of a journal at %s. %s", sets.List(missing), addSamples)
	}
	if forgotten := sampled.Difference(known); forgotten.Len() > 0 {
		t.Errorf("Journals were stored at %s, which the code no longer knows.", sets.List(forgotten))
	}
}

// journalSteps reads the constants of the type step from the source, as no schema lists them.
func journalSteps(t *testing.T) sets.Set[string] {
	paths, err := filepath.Glob("../../internal/volume/template/recreate/*.go")
	must.Succeed(t, err)
	steps := sets.New[string]()
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		must.Succeed(t, err)
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.ValueSpec); ok && spec.Type != nil && types.ExprString(spec.Type) == "step" {
				for _, value := range spec.Values {
					steps.Insert(strings.Trim(types.ExprString(value), `"`))
				}
			}
		}
	}
	return steps
}
