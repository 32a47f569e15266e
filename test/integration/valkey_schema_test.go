package integration

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

func valkeyNamed(name, spec string) []byte {
	return fmt.Appendf(nil, `{"apiVersion": %q, "kind": "ValkeyCluster", "metadata": {"name": %q}, "spec": {%s}}`, v1alpha1.GroupVersion, name, spec)
}

func TestValkeyDefaults(t *testing.T) {
	s := newScene(t)
	var got v1alpha1.ValkeyCluster
	must.Succeed(s, dryRun(t, s.post("valkeyclusters"), valkeyNamed(db, `"storage": {}`), &got))
	spec, storage := got.Spec, got.Spec.Storage
	if spec.Engine != v1alpha1.EngineValkey || spec.Shards != 3 || *spec.Replicas != 1 || *spec.TerminationGracePeriodSeconds != 30 || spec.TLS.On() ||
		storage.Size.String() != "1Gi" || storage.Allow != v1alpha1.AllowRestart || storage.WhenDeleted != v1alpha1.RetentionRetain {
		t.Errorf("Got %+v with the storage %+v.", spec, storage)
	}
}

func TestValkeyNames(t *testing.T) {
	s := newScene(t)
	const refusal = "the name must be up to 40"
	s.tryAll([]schemaCase{
		{"longest", strings.Repeat("a", 40), ""},
		{"too long", strings.Repeat("a", 41), refusal},
		{"dotted", "a.b", refusal},
		{"digit first", "1a", refusal},
	}, func(t *testing.T, name string) error {
		return dryRun(t, s.post("valkeyclusters"), valkeyNamed(name, ""), &v1alpha1.ValkeyCluster{})
	})
}

func TestValkeySpecs(t *testing.T) {
	s := newScene(t)
	user := func(name, rules string) string {
		return fmt.Sprintf(`"users": [{"name": %q, "rules": %q, "passwordSecret": {"name": "app"}}]`, name, rules)
	}
	claim := func(spec string) string { return `"storage": {"claimTemplate": {"spec": {` + spec + `}}}` }
	s.tryAll([]schemaCase{
		{"nothing", ``, ""},
		{"no shards", `"shards": 0`, "greater than or equal to 1"},
		{"too many shards", `"shards": 101`, "less than or equal to 100"},
		{"size as a number", `"storage": {"size": 1073741824}`, ""},
		{"size of 0", `"storage": {"size": 0}`, ""},
		{"size in millibytes", `"storage": {"size": "500m"}`, "from 1Mi to 1Ei"},
		{"limit below size", `"storage": {"size": "2Gi", "autoGrow": {"limit": "1Gi"}}`, "may not be below size"},
		{"selector", claim(`"selector": {"matchLabels": {"disk": "fast"}}`), ""},
		{"size twice", claim(`"resources": {"requests": {"storage": "1Gi"}}`), "overlaps with size"},
		{"class twice", claim(`"storageClassName": "fast"`), "storageClassName overlaps"},
		{"access modes twice", claim(`"accessModes": ["ReadWriteOnce"]`), "accessModes overlaps"},
		{"one volume for all", claim(`"volumeName": "pv"`), "use a selector"},
		{"block", claim(`"volumeMode": "Block"`), "must be Filesystem"},
		{"setting with a newline", `"config": {"notify-keyspace-events": "K\nport 1"}`, ""},
		{"owned setting", `"config": {"maxmemory": "1gb", "appendonly": "no"}`, "Stowage owns the setting appendonly"},
		{"value that empties a replica", `"config": {"repl-diskless-load": "flush-before-load"}`, "deletes a replica's data"},
		{"owned setting in capitals", `"config": {"DIR": "/tmp"}`, "lower-case"},
		{"two settings in one name", `"config": {"hz 10\ndir": "/tmp"}`, "lower-case"},
		{"user", user("app", "~app:* +@read"), ""},
		{"Stowage's user", user("stowage-operator", "+@all"), "Stowage's own users"},
		{"password in rules", user("app", "+@all\n>secret"), "passwords come from passwordSecret"},
		{"no password", user("app", "+@all NOPASS"), "passwords come from passwordSecret"},
		{"lifetime of the user's certificate", `"tls": {"secretName": "mine", "duration": "1h"}`, "cannot go with secretName"},
		{"lifetime in days", `"tls": {"duration": "90d"}`, "such as 2160h"},
		{"resources", `"resources": {"limits": {"cpu": "500m", "memory": "1e9"}}`, ""},
		{"fractional exponent", `"resources": {"limits": {"cpu": "1e1.5"}}`, "should match"},
		{"huge exponent", `"exporter": {"resources": {"requests": {"cpu": "1e999999999"}}}`, "should match"},
		{"skew past int32", `"topologySpreadConstraints": [{"maxSkew": 4294967296, "topologyKey": "a", "whenUnsatisfiable": "DoNotSchedule"}]`, "maxSkew"},
	}, func(t *testing.T, spec string) error {
		return dryRun(t, s.post("valkeyclusters"), valkeyNamed(db, spec), &v1alpha1.ValkeyCluster{})
	})
}

func TestValkeyEdits(t *testing.T) {
	const lower, otherClass = "needs allow: Shrink", "needs allow: Move or Shrink"
	for name, c := range map[string]struct {
		stored string
		edits  []schemaCase
	}{
		"with storage": {`"storage": {"size": "1Gi", "storageClassName": "a"}, "nodeConfStorage": {"size": "64Mi"}`, []schemaCase{
			{"larger", `"storage": {"size": "2Gi"}`, ""},
			{"respelled", `"storage": {"size": "1024Mi"}`, ""},
			{"lower", `"storage": {"size": "1G"}`, lower},
			{"lower under Move", `"storage": {"size": "1G", "allow": "Move"}`, lower},
			{"lower under Shrink", `"storage": {"size": "1G", "allow": "Shrink"}`, ""},
			{"lower identity", `"nodeConfStorage": {"size": "32Mi"}`, lower},
			{"another class", `"storage": {"storageClassName": "b"}`, otherClass},
			{"class removed", `"storage": {"storageClassName": null}`, otherClass},
			{"class added", `"nodeConfStorage": {"storageClassName": "b"}`, otherClass},
			{"another class under Move", `"storage": {"storageClassName": "b", "allow": "Move"}`, ""},
			{"size of 0", `"storage": {"size": "0"}`, ""},
			{"disabled", `"storage": {"enabled": false}`, ""},
			{"removed", `"storage": null`, ""},
		}},
		"without storage": {``, []schemaCase{
			{"another field", `"shards": 4`, ""},
			{"storage added", `"storage": {"size": "1Mi", "storageClassName": "b"}`, ""},
			{"another engine", `"engine": "Redis"`, "cannot be changed"},
			{"TLS on", `"tls": {}`, "TLS cannot be turned on or off"},
			{"TLS still off", `"tls": {"enabled": false}`, ""},
		}},
		"with TLS": {`"tls": {}`, []schemaCase{
			{"own certificate", `"tls": {"secretName": "mine"}`, ""},
			{"TLS off", `"tls": null`, "TLS cannot be turned on or off"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.dropValkeyAtEnd()
			must.Succeed(s, s.post("valkeyclusters").Body(valkeyNamed(db, `"shards": 1, "replicas": 0`+strings.TrimSuffix(", "+c.stored, ", "))).Do(t.Context()).Error())
			s.tryAll(c.edits, func(t *testing.T, edit string) error {
				patch := s.api().Patch(types.MergePatchType).AbsPath(s.path("valkeyclusters"), db)
				return dryRun(t, patch, []byte(`{"spec": {`+edit+`}}`), &v1alpha1.ValkeyCluster{})
			})
		})
	}
}
