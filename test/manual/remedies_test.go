package manual

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// vague are the ways of giving a remedy that name no command and no field.
var vague = regexp.MustCompile(`(?i)follow the message|(remove|fix|correct) (the|that|its) cause|correct (the spec|what is \w+|it\.)|` +
	`lift (that|the) rule|(has|gives) the remedy\.|command that is given|see (its|the \w+'s) (events|logs?)|see the logs? of|raise the quota[.,]`)

// texts returns what users read, by file: the strings of the product's code, the docs, and the chart's alerts and notes.
func texts(t *testing.T) map[string]string {
	t.Helper()
	files, all := os.DirFS(Root), map[string]string{}
	for _, folder := range []string{"api", "cmd", "internal", "docs", "charts/stowage/files", "charts/stowage/templates", "README.md"} {
		err := fs.WalkDir(files, folder, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "/testdata/") {
				return err
			}
			source, err := fs.ReadFile(files, path)
			if all[path] = strings.Join(strings.Fields(string(source)), " "); err == nil && strings.HasSuffix(path, ".go") {
				all[path], err = sentencesOf(source)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return all
}

// sentencesOf joins the strings of a Go file that have a space, so that a message which is split over lines is whole.
func sentencesOf(source []byte) (string, error) {
	file, err := parser.ParseFile(token.NewFileSet(), "", source, 0)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for node := range ast.Preorder(file) {
		if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			if value, _ := strconv.Unquote(literal.Value); strings.Contains(value, " ") {
				text.WriteString(strings.TrimSpace(value) + " ")
			}
		}
	}
	return text.String(), nil
}

func TestNoRemedyIsVague(t *testing.T) {
	for file, text := range texts(t) {
		for _, phrase := range vague.FindAllString(text, -1) {
			t.Errorf("%s says %q. Give the command to run, or the field to change.", file, phrase)
		}
	}
}

// partialLogs show one replica of several, or only the last ten lines, which is the default with a selector.
var partialLogs = regexp.MustCompile(`kubectl logs (deployment/|-l )\S*`)

func TestTheCommandsInStatusesWorkAsTyped(t *testing.T) {
	needArguments := inSource(t, "internal/cli", `Use: +"(\w+) [A-Z(]`)
	bare := regexp.MustCompile("`kubectl stowage ([a-z]+)`")
	for file, text := range texts(t) {
		// The plugin's own hints name a command, whose usage it then prints.
		if !strings.HasSuffix(file, ".go") || strings.HasPrefix(file, "internal/cli/") {
			continue
		}
		for _, match := range bare.FindAllStringSubmatch(text, -1) {
			if needArguments.Has(match[1]) {
				t.Errorf("%s names %s without its arguments", file, match[0])
			}
		}
		for _, command := range partialLogs.FindAllString(text, -1) {
			t.Errorf("%s names %s, which may miss the error. Use kubectl logs --tail=-1 -l.", file, command)
		}
	}
}

func TestEveryStallNamesACommandOrAField(t *testing.T) {
	for _, row := range pages(t)["docs/reference/stalls.md"].Rows {
		if !strings.Contains(row[len(row)-1], "`") {
			t.Errorf("the remedy for %s is only %q", row[0], row[len(row)-1])
		}
	}
}

// schema is what the CRDs and the chart's values have in common.
type schema struct {
	Properties, Definitions map[string]schema
	Ref                     string `json:"$ref"`
	Items                   *schema
}

func (s schema) has(path string) bool {
	definitions := s.Definitions
	for name := range strings.SplitSeq(path, ".") {
		if s.Ref != "" {
			s = definitions[strings.TrimPrefix(s.Ref, "#/definitions/")]
		} else if s.Items != nil {
			s = *s.Items
		}
		next, found := s.Properties[name]
		if !found {
			return false
		}
		s = next
	}
	return true
}

// schemas returns those of the chart's values and of each kind.
func schemas(t *testing.T) (all []schema) {
	t.Helper()
	files := os.DirFS(Root + "/charts/stowage")
	crds, _ := fs.Glob(files, "generated/stowage.dev_*.yaml") // The pattern is sound.
	for _, file := range append(crds, "values.schema.json") {
		var read struct {
			schema
			Spec struct {
				Versions []struct {
					Schema struct{ OpenAPIV3Schema schema }
				}
			}
		}
		text, err := fs.ReadFile(files, file)
		if err := errors.Join(err, yaml.Unmarshal(text, &read)); err != nil {
			t.Fatal(err)
		}
		all = append(all, read.schema)
		for _, version := range read.Spec.Versions {
			all = append(all, version.Schema.OpenAPIV3Schema)
		}
	}
	return all
}

func TestEveryFieldValueAndCommandThatARemedyNamesExists(t *testing.T) {
	known := schemas(t)
	ofKubernetes := []string{"spec.hard", "spec.updateStrategy.rollingUpdate", "spec.serviceName", "spec.podManagementPolicy"}
	commands := inSource(t, "internal/cli", `Use: +"(\w+)`)
	field := regexp.MustCompile(`\b(?:spec|usage|webhook|controllerUsers)(?:\.[a-z]\w+)+`)
	command := regexp.MustCompile(`kubectl stowage ([a-z]+)`)
	for file, text := range texts(t) {
		if !strings.HasSuffix(file, ".go") && file != "docs/reference/stalls.md" && !strings.HasSuffix(file, "rules.yaml") {
			continue
		}
		for _, path := range field.FindAllString(text, -1) {
			if !slices.Contains(ofKubernetes, path) && !slices.ContainsFunc(known, func(s schema) bool { return s.has(path) }) {
				t.Errorf("%s names %s, which is no field of a kind and no value of the chart", file, path)
			}
		}
		for _, match := range command.FindAllStringSubmatch(text, -1) {
			if !commands.Has(match[1]) {
				t.Errorf("%s names %s, which is no command", file, match[0])
			}
		}
	}
}
