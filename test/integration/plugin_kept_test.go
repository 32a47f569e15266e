package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// An apply keeps what its file is silent on, unless an earlier apply had set that.
func TestPluginPlanAgreesOnASwitchToOnDelete(t *testing.T) {
	t.Parallel()
	manifest, err := yaml.Marshal(statefulSet().Build())
	if err != nil {
		t.Fatal(err)
	}
	const (
		onDelete  = "{type: OnDelete}"
		withNull  = "{type: OnDelete, rollingUpdate: null}"
		partition = "{type: RollingUpdate, rollingUpdate: {partition: 0}}"
	)
	cache := t.TempDir()
	for name, c := range map[string]struct {
		before, after          string
		clientSide, serverSide bool
	}{
		"from the default":        {"null", onDelete, false, false},
		"from the type alone":     {"{type: RollingUpdate}", onDelete, true, true},
		"from a partition":        {partition, onDelete, true, true},
		"from an empty one":       {"{type: RollingUpdate, rollingUpdate: {}}", onDelete, true, true},
		"with the default nulled": {"null", withNull, true, false},
	} {
		for side, accepted := range map[string]bool{"--server-side=false": c.clientSide, "--server-side=true": c.serverSide} {
			t.Run(name+side, func(t *testing.T) {
				s := newScene(t)
				file := func(strategy string) string {
					line := "  updateStrategy: " + strategy + "\n"
					if strategy == "null" {
						line = ""
					}
					return s.saved(strings.Replace(string(manifest), "  updateStrategy: {}\n", line, 1))
				}
				kubectl := func(args ...string) (string, error) {
					said, err := exec.CommandContext(s.Context(), filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kubectl"),
						append(args, "--kubeconfig", s.kubeconfig(), "--cache-dir", cache)...).CombinedOutput()
					return string(said), err
				}
				if said, err := kubectl("apply", side, "-f", file(c.before)); err != nil {
					t.Fatal(said)
				}

				planned := s.plugin("plan -f " + file(c.after))

				if said, err := kubectl("apply", side, "-f", file(c.after)); (err == nil) != accepted {
					t.Fatalf("The apply ends with %v, and says: %s", err, said)
				}
				if accepted {
					planned.want(0)
					return
				}
				const remedy = `{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null}}}`
				planned.want(3, "EditRefused", remedy)
				_, err := kubectl("patch", "sts", db, "-p", remedy)
				must.Succeed(s, err)
				s.plugin("plan -f " + file(c.after)).want(0)
				_, err = kubectl("apply", side, "-f", file(c.after))
				must.Succeed(s, err)
			})
		}
	}
}

func TestPluginPlanKeepsAPauseThatTheFileIsSilentOn(t *testing.T) {
	s := newScene(t)
	s.run(statefulSet())
	cache := t.TempDir()
	apply := func(file string) {
		if said, err := s.applyFile(file, cache); err != nil {
			t.Fatal(said)
		}
	}
	grown := s.saved(policyText("volumes: [{name: data, size: 2Gi}]"))
	apply(s.saved(policyText("paused: true")))
	s.plugin("plan -f " + grown).want(0)
	apply(s.saved(policyText("")))
	s.plugin("pause db").want(0)

	s.plugin("plan -f "+grown).want(3, "kubectl stowage resume db")
	s.plugin("plan -f " + s.saved(policyText("paused: false"))).want(0)

	apply(grown)
	s.awaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonPaused)
}

func TestPluginPlanAgreesOnAFilesStorageClass(t *testing.T) {
	s := newScene(t)
	cache := t.TempDir()
	classText := func(fields string) string {
		return "---\n{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: " + s.namespace + "}, " + fields + "}\n"
	}
	const same = "provisioner: unknown.example, parameters: {type: gp2}"
	// An administrator has since made it grow, and online.
	stored := class(s.namespace, "unknown.example", v1alpha1.ExpansionOnline)
	stored.Parameters = map[string]string{"type": "gp2"}
	s.create(stored)
	s.run(statefulSet().Class(s.namespace))

	for field, fields := range map[string]string{
		"parameters": strings.Replace(same, "gp2", "gp3", 1), "provisioner": strings.Replace(same, "unknown", "other", 1),
		"reclaimPolicy": same + ", reclaimPolicy: Retain", "volumeBindingMode": same + ", volumeBindingMode: WaitForFirstConsumer",
	} {
		file := s.saved(classText(fields))
		if _, err := s.applyFile(file, cache); err == nil {
			t.Errorf("Another %s is accepted.", field)
		}
		s.plugin("plan -f "+file).want(1, "would be refused", field)
	}

	file := s.saved(classText(same) + policyText("volumes: [{name: data, size: 2Gi}]"))
	s.plugin("plan -f "+file).want(0, "1Gi to 2Gi")
	if said, err := s.applyFile(file, cache); err != nil {
		t.Fatal(said)
	}
	s.growUntilReady("2Gi")
}

func TestPluginPlanReadsEveryExample(t *testing.T) {
	s := newScene(t)
	files, _ := filepath.Glob("../../examples/*.yaml")
	if len(files) == 0 {
		t.Fatal("There are no examples.")
	}
	for _, file := range files {
		if got := s.plugin("plan -f " + file); (got.code != 0 && got.code != 3) || strings.Contains(got.out, "EditRefused") {
			t.Errorf("%s gives %d:\n%s%s", file, got.code, got.out, got.errOut)
		}
	}
}
