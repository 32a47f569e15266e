package integration

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli"
	"stowage.dev/stowage/internal/cli/view"
	"stowage.dev/stowage/test/must"
)

// outcome is how a run of the plugin ended.
type outcome struct {
	scene
	line        string
	code        int
	out, errOut string
}

// startPlugin runs a command line in the scene's namespace, which it also takes for the operator's.
func (s scene) startPlugin(ctx context.Context, line string) <-chan outcome {
	s.Helper()
	words := strings.Split(line, " ")
	args := append([]string{words[0], "--kubeconfig=" + s.kubeconfig(), "--operator-namespace=" + s.namespace}, words[1:]...)
	ended := make(chan outcome, 1)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		streams, _, out, errOut := genericiooptions.NewTestIOStreams()
		code := cli.Run(ctx, "test", args, streams)
		ended <- outcome{scene: s, line: line, code: code, out: out.String(), errOut: errOut.String()}
	}()
	return ended
}

// kubeconfig is the path of an administrator's.
func (s scene) kubeconfig() string {
	s.Helper()
	kubeconfig := filepath.Join(s.TempDir(), "config")
	must.Succeed(s, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: adminConfig.Host, CertificateAuthorityData: adminConfig.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {ClientCertificateData: adminConfig.CertData, ClientKeyData: adminConfig.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test", Namespace: s.namespace}},
		CurrentContext: "test",
	}, kubeconfig))
	return kubeconfig
}

func (s scene) plugin(line string) outcome {
	s.Helper()
	return <-s.startPlugin(s.Context(), line)
}

// want takes any run of spaces and line breaks for one space.
func (o outcome) want(code int, words ...string) outcome {
	o.Helper()
	if o.code != code || !containsAll(strings.Join(strings.Fields(o.out+o.errOut), " "), words...) {
		o.Fatalf("%s exits with %d, and prints\n%s%s\nWant %d and %q.", o.line, o.code, o.out, o.errOut, code, words)
	}
	return o
}

// reader is a user who may only read some resources of the namespace, and the storage classes. It returns a flag.
func (s scene) reader(resources ...string) string {
	s.Helper()
	name := s.namespace
	user := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}}
	reads := func(resources ...string) []rbacv1.PolicyRule {
		return []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: resources, Verbs: []string{"get", "list"}}}
	}
	named := metav1.ObjectMeta{Name: name}
	s.create(&rbacv1.ClusterRole{ObjectMeta: named, Rules: reads("storageclasses")})
	s.create(&rbacv1.ClusterRoleBinding{ObjectMeta: named, Subjects: user, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name}})
	s.create(&rbacv1.Role{ObjectMeta: named, Rules: reads(resources...)})
	s.create(&rbacv1.RoleBinding{ObjectMeta: named, Subjects: user, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name}})
	flag := " --as=" + name
	must.Await(s, "the user's rights", func() (bool, any) {
		got := s.plugin("status" + flag)
		return got.code == 0, got.errOut
	})
	return flag
}

func manifestOf[T any](s scene, object T) string {
	s.Helper()
	text, err := json.Marshal(object)
	must.Succeed(s, err)
	file := filepath.Join(s.TempDir(), "manifest.json")
	must.Succeed(s, os.WriteFile(file, text, 0o600))
	return " -f " + file
}

// addOperator makes the Deployment that the plugin looks for. It runs nothing.
func (s scene) addOperator(args ...string) {
	s.Helper()
	labels := map[string]string{"app.kubernetes.io/name": "stowage", "app.kubernetes.io/version": "9.9.9"}
	s.create(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "stowage", Labels: labels}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "manager", Image: "stowage:9", Args: args}}},
		},
	}})
}

func TestPluginStatus(t *testing.T) {
	s := newScene(t)
	s.plugin("status").want(0, "has no VolumePolicy", "operator is not installed")
	s.start(statefulSet().Class(unlistedClass), policy().Named("disks").Volume("data").Size("2Gi"))

	s.plugin("status db").want(0, "disks: Stalled (RestartNotAllowed).", "Set spec.allow to Restart", "data-db-0 - 2Gi 1Gi - Stalled")
	s.plugin("status -A -o wide").want(0, s.namespace+"/disks:", "Stalled db-0 data - - - RestartNotAllowed unlisted",
		"Override: The PVCs of data follow the 2Gi in the policy's spec.volumes, and not the 1Gi in StatefulSet db.")
	s.plugin("status diks").want(1, "Did you mean disks?")
	s.plugin("status vpol/db").want(1, `no VolumePolicy "db"`)
	s.plugin("status --as=nobody").want(1, "Permission denied", `cannot list resource "volumepolicies"`)
	s.plugin("status -o yaml").want(0, "kind: VolumePolicyList", "declared: 2Gi")
	var printed v1alpha1.VolumePolicy
	must.Succeed(s, json.Unmarshal([]byte(s.plugin("status disks -o json").want(0).out), &printed))
	if printed.Kind != "VolumePolicy" || printed.Status.Claims[0].Name != "data-db-0" {
		t.Errorf("The JSON is that of %+v.", printed)
	}

	s.plugin("version").want(1, "Client: test", "not installed")
	s.addOperator()
	s.plugin("version").want(0, "Operator: 9.9.9 (stowage:9, 0 Ready")
	s.plugin("status").want(0, "has no Ready pod")
}

func TestPluginStatusComparesThePolicyWithWhatTheChartAskedFor(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet(), policy().Volume("data").Size("1024Mi").Class(listedClass))
	if got := s.plugin("status -o wide").want(0, "REASON CLASS", "- listed"); strings.Contains(got.out, "Override") {
		t.Errorf("The policy has the template's size and class, and yet:\n%s", got.out)
	}

	s.mustApply(statefulSet().Size("3Gi").Class(onlineClass))

	s.plugin("status -o wide").want(0, "- listed", "the 1Gi in the policy's spec.volumes, and not the 3Gi",
		"the StorageClass listed in the policy's spec.volumes, and not the StorageClass "+onlineClass)
	s.plugin("status -o wide"+s.reader("volumepolicies", "volumechanges", "statefulsets")).want(0, "may not list PersistentVolumeClaims", "not the 3Gi")
}

func TestPluginPlansWithOnlyTheRightToRead(t *testing.T) {
	s := newScene(t)
	// The listed class's driver may be one that cannot be copied while its pod runs.
	set := statefulSet().Replicas(2).Volume("wal", "1Gi")
	set.set.Spec.VolumeClaimTemplates[1].Spec.StorageClassName = new(onlineClass)
	s.run(set)
	reader := s.reader("volumepolicies", "volumechanges", "statefulsets", "pods", "persistentvolumeclaims")

	s.plugin("plan db data --size 2Gi"+reader).want(0,
		"1 db-1 data in place 1Gi to 2Gi 2 db-0 data in place", "No pod restarts", "no VolumePolicy yet", "may not list ResourceQuotas")
	s.plugin("plan db wal --class unlisted"+reader).want(3, "1 db-1 wal move 1Gi, class unlisted at most 1Gi", "MoveNotAllowed", "--allow Move")
	s.plugin("plan db wal --class unlisted --allow move"+reader).want(0, "2 pods restart, 1 at a time", "at most 2Gi", "3s-20s", "may not list nodes")
	s.plugin("plan db wal --size 512Mi"+reader).want(0, "Nothing to do", "--allow Shrink")
	s.plugin("plan db --size 2Gi").want(2, "has the volumes data, wal")
	s.plugin("plan db dta --size 2Gi").want(1, "Did you mean data?")
	s.plugin("plan db data --class lised").want(1, "Did you mean listed?")
	s.plugin("plan"+manifestOf(s, set.Build())+reader).want(0, "Nothing to do", "no dry run checks")
	set.set.Spec.ServiceName = "other"
	s.plugin("plan"+manifestOf(s, set.Build())+reader).want(3, "spec.serviceName")
	s.plugin("plan -f "+s.saved(policyText("keepReplaced: 3d"))+reader).want(1, "such as 72h")
	s.plugin("resize db data 2Gi"+reader).want(1, "Permission denied", `cannot create resource "volumepolicies"`)

	// The operator's own list of provisioners wins over the chart's.
	s.addOperator("--online-provisioners=unknown.example")
	var printed struct{ Plans []view.Plan }
	must.Succeed(s, json.Unmarshal([]byte(s.plugin("plan db data --size 2Gi -o json").want(3).out), &printed))
	if p := printed.Plans[0]; p.NeedsAllow != v1alpha1.AllowRestart || len(p.Steps) != 2 {
		t.Errorf("The plan is %+v.", p)
	}
}

func TestPluginPlansAFile(t *testing.T) {
	s := newScene(t)
	s.run(statefulSet().Class(unlistedClass))
	planOf := func(b *setBuilder) string { return "plan" + manifestOf(s, b.Build()) }
	edited := func() *setBuilder { return statefulSet().Class(unlistedClass) }
	restarting := policy().AllowRestart().Build()
	restarting.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("VolumePolicy"))

	s.plugin(planOf(edited().With(upgradeImage))).want(0, "Nothing to do")
	s.plugin(planOf(edited().Size("2Gi"))).want(3, "1 db-0 data restart 1Gi to 2Gi 2 - - sync", "RestartNotAllowed", "no VolumePolicy yet")
	s.plugin("plan"+manifestOf(s, restarting)+manifestOf(s, edited().Size("2Gi").Build())).want(0, "allow: Restart", "1 pod restarts")
	s.plugin(planOf(edited().Volume("wal", "1Gi"))+" --allow Restart").want(3, "2 db-0 - restart gets its new volume", "no VolumePolicy yet")
	s.plugin(planOf(edited().Named("other"))).want(0, "has no StatefulSet other yet")
	shared := func(set *appsv1.StatefulSet) { data(set).Spec.AccessModes[0] = corev1.ReadWriteMany }
	s.plugin(planOf(edited().With(shared, allowing(v1alpha1.AllowMove)))).want(0, "db-0 data move", "ReadWriteMany")

	s.addPolicy(policy().Volume("data").Size("1Gi"))
	s.plugin(planOf(edited().Size("2Gi"))).want(0, "Nothing to do", "follow the 1Gi in the policy")
}

func TestPluginResizeMakesAPolicyAndWaits(t *testing.T) {
	s := newScene(t)
	s.run(statefulSet())

	ended := s.startPlugin(t.Context(), "resize db data 2Gi --wait")

	must.Await(s, "the policy", func() (bool, any) { return find[v1alpha1.VolumePolicy](s, db) != nil, nil })
	s.awaitRequest("data-db-0", "2Gi")
	s.plugin("wait db --timeout 1s").want(4, "Timed out")
	s.plugin("resize db data 2Gi --timeout 1s").want(4, "Timed out")
	if len(ended) > 0 {
		t.Fatalf("It ended before the claim had grown: %+v", <-ended)
	}
	s.growUntilReady("2Gi")
	(<-ended).want(0, "VolumePolicy db created", "db: Ready.")
	s.plugin("resize db data 2Gi").want(0, "declares this already")
}

func TestPluginResizeChangesNothingUnlessItMay(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet().Class(unlistedClass), policy().Named("disks").Volume("data").Expansion(v1alpha1.ExpansionOffline))
	before := get[v1alpha1.VolumePolicy](s, "disks")

	s.plugin("resize db data 2Gi --yes").want(3, "RestartNotAllowed", "Nothing was changed")
	s.plugin("resize db data 2Gi --allow Restart").want(1, "no terminal", "--yes")
	s.plugin("resize db data 512Mi").want(3, "--allow Shrink", "nothing was changed")
	if now := get[v1alpha1.VolumePolicy](s, "disks"); now.Generation != before.Generation {
		t.Fatalf("The policy has become %+v.", now.Spec)
	}

	s.plugin("resize db data 2Gi --allow Restart --yes").want(0, "now has allow: Restart")
	spec := get[v1alpha1.VolumePolicy](s, "disks").Spec
	if volume := spec.Volumes[0]; volume.Size.String() != "2Gi" || volume.Expansion != v1alpha1.ExpansionOffline || spec.TemplateSync != v1alpha1.TemplateSyncKeep {
		t.Errorf("The policy is %+v.", spec)
	}
}

func TestPluginResizeOfOneSetLeavesItsSiblingsAlone(t *testing.T) {
	s := newScene(t)
	s.run(statefulSet().Named("cache"))
	s.start(statefulSet(), policy().Named("all").Selecting("app", metav1.LabelSelectorOpExists))

	s.plugin("resize db data 2Gi").want(1, "2 StatefulSets", "vpol/all")
	s.plugin("plan vpol/all --size 2Gi").want(0, "cache-0 data in place", "db-0 data in place")
}

func TestPluginResizesSelectedClaims(t *testing.T) {
	s := newScene(t)
	claim := claimTemplate("uploads", "1Gi")
	claim.Labels = map[string]string{"app": "web"}
	s.create(&claim)
	s.bind(&claim)
	selecting := policy()
	selecting.policy.Spec.Target = v1alpha1.Target{ClaimSelector: &metav1.LabelSelector{MatchLabels: claim.Labels}}
	s.addPolicy(selecting)

	s.plugin("resize db files 2Gi --allow Move").want(1, "only grows PVCs online")
	s.plugin("resize db files 2Gi").want(0, "uploads in place 1Gi to 2Gi")
	s.awaitRequest("uploads", "2Gi")
}

func TestPluginWaitTakesNoStaleReady(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(scene){
		"the policy is edited":        func(s scene) { s.replacePolicy(policy().Volume("data").Size("2Gi")) },
		"the set has another size":    func(s scene) { s.editSet(resize("2Gi")) },
		"the set has another class":   func(s scene) { s.editSet(reclass(onlineClass)) },
		"the set has another replica": func(s scene) { s.editSet(func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(2)) }) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.start(statefulSet(), policy())
			s.plugin("wait db").want(0, "db: Ready.")
			s.freezeManager()

			change(s)

			s.plugin("wait db --timeout 3s").want(4, "has not seen the latest edit")
		})
	}
}

func TestPluginWaitEndsOnAStallAPauseOrAnInterrupt(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet().Class(unlistedClass), policy().Volume("data").Size("2Gi"))
	s.plugin("wait db").want(3, "Stalled (RestartNotAllowed)")

	s.plugin("pause db").want(0, "db paused")
	s.plugin("wait db").want(3, "Paused")
	s.plugin("resume db").want(0, "db resumed")
	s.plugin("resume db").want(0, "not paused")

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	ended := s.startPlugin(ctx, "resize db data 3Gi --allow Restart --yes --wait")
	s.awaitStep("db-0-1", v1alpha1.StepDetaching)
	interrupt()
	(<-ended).want(130, "The change goes on")
	if s.policy().Spec.Paused {
		t.Error("The interrupt paused the policy.")
	}
}

func TestPluginCompletes(t *testing.T) {
	s := newScene(t)
	s.start(statefulSet().Volume("wal", "1Gi"), policy().Named("disks"))
	for line, want := range map[string]string{
		"status d":                 "db disks :4",
		"resize db ":               "data wal :4",
		"resize db data ":          ":4",
		"plan db --class listed-b": listedOfflineClass + " :4",
		"plan db --context ":       "test :4",
	} {
		if got := strings.Join(strings.Fields(s.plugin("__complete "+line).want(0).out), " "); got != want {
			t.Errorf("After %q come %q, want %q.", line, got, want)
		}
	}
}
