package gitops

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"stowage.dev/stowage/test/must"
)

func kstatus(t *testing.T, object *unstructured.Unstructured) status.Status {
	result, err := status.Compute(object)
	must.Succeed(t, err)
	return result.Status
}

// argo is the data of the ConfigMap argocd-cm.
type argo map[string]string

func patchedArgo(t *testing.T) argo {
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: newNamespace(t), Name: "argocd-cm"}}
	must.Succeed(t, server.Admin.Create(t.Context(), settings))
	output, err := run(t, "kubectl", "-n", settings.Namespace, "patch", "configmap", "argocd-cm", "--type", "merge", "--patch-file", root+"/contrib/argocd-cm.yaml")
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	must.Succeed(t, server.Admin.Get(t.Context(), client.ObjectKeyFromObject(settings), settings))
	return settings.Data
}

// health opens only Lua's base library, as Argo CD leaves out strings and more unless it is told otherwise.
func (a argo) health(t *testing.T, object *unstructured.Unstructured) (health, message string) {
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	state.Pop(lua.OpenBase(state))
	state.SetGlobal("obj", toLua(state, object.Object))
	kind := object.GroupVersionKind()
	must.Succeed(t, state.DoString(a["resource.customizations.health."+kind.Group+"_"+kind.Kind]))
	result, ok := state.Get(-1).(*lua.LTable)
	if !ok {
		t.Fatalf("No check of %s returns a table.", kind.Kind)
	}
	return result.RawGetString("status").String(), result.RawGetString("message").String()
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			table.RawSetString(key, toLua(state, item))
		}
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case string:
		return lua.LString(value)
	case int64:
		return lua.LNumber(value)
	case bool:
		return lua.LBool(value)
	default:
		panic(fmt.Sprintf("Stowage's kinds have no %T", value))
	}
	return table
}

// fluxCheck is an item of a Kustomization's healthCheckExprs.
type fluxCheck struct{ APIVersion, Kind, Failed, Current string }

func documentedFluxCheck(t *testing.T) fluxCheck {
	page, err := os.ReadFile(root + "/docs/guides/gitops.md")
	must.Succeed(t, err)
	for block := range strings.SplitSeq(string(page), "```") {
		if text, isYAML := strings.CutPrefix(block, "yaml"); isYAML && strings.Contains(text, "healthCheckExprs") {
			var kustomization struct {
				Spec struct{ HealthCheckExprs []fluxCheck }
			}
			must.Succeed(t, yaml.Unmarshal([]byte(text), &kustomization))
			return kustomization.Spec.HealthCheckExprs[0]
		}
	}
	t.Fatal("The page has no healthCheckExprs.")
	return fluxCheck{}
}

// status goes in Flux's order: the generation, failed, and current.
func (c fluxCheck) status(t *testing.T, object *unstructured.Unstructured) status.Status {
	if object.GetAPIVersion() != c.APIVersion || object.GetKind() != c.Kind {
		t.Fatalf("The check is for %s %s.", c.APIVersion, c.Kind)
	}
	holds := func(expression string) bool {
		environment, err := cel.NewEnv(cel.OptionalTypes())
		must.Succeed(t, err)
		parsed, issues := environment.Parse(expression)
		must.Succeed(t, issues.Err())
		program, err := environment.Program(parsed)
		must.Succeed(t, err)
		value, _, err := program.Eval(object.Object)
		must.Succeed(t, err)
		return bool(value.(types.Bool))
	}
	observed, found, err := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
	must.Succeed(t, err)
	switch {
	case found && observed != object.GetGeneration():
		return status.InProgressStatus
	case holds(c.Failed):
		return status.FailedStatus
	case holds(c.Current):
		return status.CurrentStatus
	}
	return status.InProgressStatus
}
