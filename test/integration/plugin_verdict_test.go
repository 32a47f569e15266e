package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// fate is what becomes of a manifest once it is applied, and the exit code that foretells it.
type fate struct {
	code int
	// follow is nil if the apply fails.
	follow func(scene)
}

var (
	fateInvalid  = fate{code: 1}
	fateRefused  = fate{code: 3}
	fateAccepted = fate{follow: func(scene) {}}
	fateMoves    = fate{follow: func(s scene) { s.awaitStep("db-0-1", v1alpha1.StepCopying) }}
)

func fateReady(size string) fate { return fate{follow: func(s scene) { s.growUntilReady(size) }} }

func fateStalls(reason string) fate {
	return fate{code: 3, follow: func(s scene) { s.awaitCondition(v1alpha1.ConditionStalled, reason) }}
}

func stowageText(kind, name, spec string) string {
	return "---\n{apiVersion: stowage.dev/v1alpha1, kind: " + kind + ", metadata: {name: '" + name + "'}, spec: {" + spec + "}}\n"
}

func policyText(spec string) string {
	return stowageText("VolumePolicy", db, "target: {statefulSet: db}, templateSync: Keep, "+spec)
}

// applyFile sends a file as Helm 4 would, but in the file's order.
func (s scene) applyFile(file, cache string) (string, error) {
	said, err := exec.CommandContext(s.Context(), filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kubectl"), "apply", "--kubeconfig", s.kubeconfig(),
		"--cache-dir", cache, "--server-side", "--force-conflicts", "--field-manager", owner, "-f", file).CombinedOutput()
	return string(said), err
}

func (s scene) saved(text string) string {
	file := filepath.Join(s.TempDir(), "release.yaml")
	must.Succeed(s, os.WriteFile(file, []byte(text), 0o600))
	return file
}

// stageUpdate is the StatefulSet controller's answer to an edit, before it has replaced any pod.
func (s scene) stageUpdate(before *appsv1.StatefulSet) {
	editStatus(s, s.set(), func(set *appsv1.StatefulSet) {
		set.Status.ObservedGeneration = set.Generation
		if !equality.Semantic.DeepEqual(before.Spec.Template, set.Spec.Template) {
			set.Status.UpdateRevision = "second"
		}
	})
}

func TestPluginPlanAgreesWithTheApply(t *testing.T) {
	t.Parallel()
	type change = func(*appsv1.StatefulSet)
	// The API server gives a port and a probe defaults, which a plan must not take for edits.
	base := func(changes ...change) *setBuilder {
		return statefulSet().With(func(set *appsv1.StatefulSet) {
			server := &set.Spec.Template.Spec.Containers[0]
			server.Ports, server.Env = []corev1.ContainerPort{{ContainerPort: 5432}}, []corev1.EnvVar{{Name: "A", Value: "1"}}
			server.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}}}
		}).With(changes...)
	}
	textOf := func(b *setBuilder) string {
		text, err := yaml.Marshal(b.Build())
		if err != nil {
			t.Fatal(err)
		}
		return "---\n" + string(text)
	}
	set := func(changes ...change) string { return textOf(base(changes...)) }
	typo := func(text, right, wrong string) string { return strings.Replace(text, right, wrong, 1) }
	var (
		grow, move = resize("2Gi"), reclass(onlineClass)
		parallel   = func(set *appsv1.StatefulSet) { set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement }
		onDelete   = func(set *appsv1.StatefulSet) { set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType }
		relabel    = func(set *appsv1.StatefulSet) { set.Spec.Template.Labels["app"] = "other" }
		reselect   = func(set *appsv1.StatefulSet) { set.Spec.Selector.MatchLabels["app"] = "other" }
		reserve    = func(set *appsv1.StatefulSet) { set.Spec.ServiceName = "other" }
		dropEnv    = func(set *appsv1.StatefulSet) { set.Spec.Template.Spec.Containers[0].Env = nil }
		noClaims   = func(set *appsv1.StatefulSet) {
			set.Spec.VolumeClaimTemplates, set.Spec.Template.Spec.Containers[0].VolumeMounts = nil, nil
		}
		newClass       = "---\n{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: in-the-file}, provisioner: unknown.example}\n"
		plain, mayMove = policyText(""), policyText("allow: Move")
		mayReshape     = stowageText("VolumePolicy", db, "target: {statefulSet: db}, allow: Restart")
		etcd           = func(spec string) string { return stowageText("EtcdCluster", "ledger", spec) }
	)
	cache := t.TempDir()
	for name, c := range map[string]struct {
		// live runs, and earlier has been applied, before the plan.
		live          *setBuilder
		earlier, file string
		fate          fate
		says          string
	}{
		"a size":                    {base(), plain, set(grow), fateReady("2Gi"), "1Gi to 2Gi"},
		"a size in other units":     {base(), "", set(resize("1024Mi")), fateAccepted, "Nothing to do"},
		"a new release of no class": {nil, "", set(reclass("lised")) + plain, fateAccepted, "no StorageClass lised"},
		"a new release":             {nil, "", set() + plain, fateAccepted, "no StatefulSet db yet"},

		"a selector":                {base(), plain, set(grow, relabel, reselect), fateRefused, "spec.selector"},
		"podManagementPolicy":       {base(), plain, set(grow, parallel), fateRefused, "spec.podManagementPolicy"},
		"the same by leaving out":   {base(parallel), plain, set(), fateRefused, "spec.podManagementPolicy"},
		"serviceName":               {base(), plain, set(reserve), fateRefused, "spec.serviceName"},
		"each where it is allowed":  {base(), mayReshape, set(relabel, reselect, reserve, parallel), fateAccepted, "changes its spec.selector and"},
		"that of a set of no claim": {base(noClaims), "", set(noClaims, reserve), fateRefused, "spec.serviceName"},
		"labels off the selector":   {base(), plain, set(grow, relabel), fateRefused, "does not match template"},
		"the same in a new set":     {nil, "", set(relabel), fateRefused, "does not match template"},
		"a misspelt field of a set": {base(), plain, typo(set(), "replicas: 1", "replica: 1"), fateRefused, "spec.replica"},
		"an outdated export":        {base(), plain, typo(set(grow), "\nmetadata:", "\nmetadata:\n  resourceVersion: '1'"), fateRefused, "resourceVersion"},
		"a set with no name":        {nil, "", typo(set(), "\n  name: db", ""), fateInvalid, "metadata.name"},

		"a size and no policy":           {base(), "", set(grow), fateRefused, "apply a VolumePolicy"},
		"a size and the annotation":      {base(), "", set(grow, allowing(v1alpha1.AllowOnline)), fateReady("2Gi"), "inherited from the workload's annotation"},
		"a size then a first policy":     {base(), "", set(grow) + plain, fateRefused, "Apply VolumePolicy db first"},
		"a first policy then a size":     {base(), "", plain + set(grow), fateReady("2Gi"), "Helm"},
		"a first policy that has a size": {base(), "", set() + policyText("volumes: [{name: data, size: 2048Mi}]"), fateReady("2Gi"), "1Gi to 2Gi"},
		"a template then its allow":      {base(), plain, textOf(base().Volume("wal", "1Gi")) + mayReshape, fateRefused, "Apply VolumePolicy db first"},
		"an allow then its template":     {base(), plain, mayReshape + textOf(base().Volume("wal", "1Gi")), fateAccepted, "gets its new volume"},
		"a class then its allow":         {base(), plain, set(move) + mayMove, fateMoves, "move"},

		"a class under OnDelete":     {base(onDelete), mayMove, set(onDelete, move), fateMoves, "move"},
		"with an image":              {base(onDelete), mayMove, set(onDelete, move, upgradeImage), fateStalls(v1alpha1.ReasonDisruptionBlocked), "OnDelete"},
		"with a variable removed":    {base(onDelete), mayMove, set(onDelete, move, dropEnv), fateStalls(v1alpha1.ReasonDisruptionBlocked), "OnDelete"},
		"with OnDelete left out":     {base(onDelete), mayMove, set(move, upgradeImage), fateAccepted, "move"},
		"an image and a growth":      {base(onDelete), plain, set(onDelete, grow, upgradeImage), fateReady("2Gi"), "1Gi to 2Gi"},
		"a class that is not there":  {base(), mayMove, set(reclass("lised")), fateStalls(v1alpha1.ReasonClassNotFound), "lised"},
		"a volume that is not there": {base(), "", policyText("volumes: [{name: dta, size: 2Gi}]"), fateStalls(v1alpha1.ReasonUnknownVolume), "dta"},
		"a class that comes with it": {base(), mayMove, newClass + set(reclass("in-the-file")), fateMoves, "class in-the-file"},
		"a second policy":            {base(), typo(plain, "'db'", "other"), plain, fateStalls(v1alpha1.ReasonPolicyConflict), "other"},

		"size 2Ei":            {nil, "", policyText("volumes: [{name: data, size: 2Ei}]"), fateInvalid, "spec.volumes[0].size"},
		"size 1e-999999999":   {nil, "", policyText("volumes: [{name: data, size: '1e-999999999'}]"), fateInvalid, "spec.volumes[0].size"},
		"keepReplaced 3d":     {nil, "", policyText("keepReplaced: 3d"), fateInvalid, "such as 72h"},
		"expansion offline":   {nil, "", policyText("volumes: [{name: data, expansion: offline}]"), fateInvalid, `"Offline"`},
		"a volume twice":      {nil, "", policyText("volumes: [{name: data}, {name: data}]"), fateInvalid, "Duplicate"},
		"no name":             {nil, "", typo(plain, "'db'", "''"), fateInvalid, "metadata.name"},
		"a name in capitals":  {nil, "", typo(plain, "'db'", "DB"), fateInvalid, "metadata.name"},
		"an unknown field":    {nil, "", policyText("allows: Move"), fateInvalid, "spec.allows"},
		"one in the metadata": {nil, "", typo(plain, "'db'", "db, label: {a: b}"), fateInvalid, "metadata.label"},
		"a rule on a default": {nil, "", policyText("rollback: [{to: kept, leaveLaterWritesBehind: true}]"), fateInvalid, "a rollback needs allow"},
		"an empty value":      {base(), "", policyText("allow: null"), fateReady("1Gi"), "allow: Online"},
		"an outdated policy":  {base(), plain, typo(plain, "'db'", "db, resourceVersion: '1'"), fateInvalid, "resourceVersion"},
		"a workload":          {nil, etcd("storage: {size: 2Gi}"), etcd("storage: {size: 3Gi}"), fateAccepted, ""},
		"a rule on its edit":  {nil, etcd("storage: {size: 2Gi}"), etcd("storage: {size: 1Gi}"), fateInvalid, "needs allow: Shrink"},

		"a miscased kind":   {nil, "", typo(set(), "StatefulSet", "Statefulset"), fateInvalid, "kind: StatefulSet"},
		"another's version": {nil, "", typo(plain, "stowage.dev/v1alpha1", "v1"), fateInvalid, "apiVersion: stowage.dev/v1alpha1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			if c.live != nil {
				s.run(c.live)
			}
			if c.earlier != "" {
				if said, err := s.applyFile(s.saved(c.earlier), cache); err != nil {
					t.Fatal(said)
				}
			}
			file, before := s.saved(c.file), find[appsv1.StatefulSet](s, db)

			planned := s.plugin("plan -f " + file)

			if now := find[appsv1.StatefulSet](s, db); !equality.Semantic.DeepEqual(before, now) {
				t.Errorf("The plan has changed the set to %+v.", now)
			}
			if said, err := s.applyFile(file, cache); (err == nil) != (c.fate.follow != nil) {
				t.Fatalf("The apply ends with %v, and says: %s", err, said)
			} else if err == nil {
				if before != nil {
					s.stageUpdate(before)
				}
				c.fate.follow(s)
			}
			planned.want(c.fate.code, c.says)
		})
	}
}

func TestPluginPlanSeesAStagedUpdateTakenBack(t *testing.T) {
	s := newScene(t)
	onDelete := func() *setBuilder {
		return statefulSet().With(func(set *appsv1.StatefulSet) { set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType })
	}
	s.start(onDelete(), policy())
	first := s.set()
	template, err := json.Marshal(first.Spec.Template)
	must.Succeed(s, err)
	s.create(&appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{Name: revision}, Data: runtime.RawExtension{Raw: fmt.Appendf(nil, `{"spec": {"template": %s}}`, template)},
	})
	s.mustApply(onDelete().With(upgradeImage))
	s.stageUpdate(first)

	s.plugin("plan --allow Move"+manifestOf(s, onDelete().Class(onlineClass).With(upgradeImage).Build())).want(3, "revert the update")
	s.plugin("plan --allow Move"+manifestOf(s, onDelete().Class(onlineClass).Build())).want(0, "1 pod restarts")
}

func TestPluginPlanForeseesTheStallOfAWorkloadsDisks(t *testing.T) {
	s := newScene(t)
	cache := t.TempDir()
	etcd := func(size, allow string) string {
		return s.saved(stowageText("EtcdCluster", db, "members: 1, storage: {storageClassName: "+unlistedClass+", size: "+size+", allow: "+allow+"}"))
	}
	apply := func(file string) {
		if said, err := s.applyFile(file, cache); err != nil {
			t.Fatal(said)
		}
	}
	apply(etcd("1Gi", "Online"))
	must.Await(s, "the set", func() (bool, any) { return find[appsv1.StatefulSet](s, db) != nil, nil })
	set := s.set()
	s.bind(s.makeClaim(statefulSetController, set, *data(set), 0))
	s.startPod(set, 0)
	s.acknowledge(set)
	must.Await(s, "the policy", func() (bool, any) { return find[v1alpha1.VolumePolicy](s, db) != nil, nil })
	editStatus(s, get[policyv1.PodDisruptionBudget](s, db), func(budget *policyv1.PodDisruptionBudget) { budget.Status.DisruptionsAllowed = 1 })

	s.plugin("plan -f "+etcd("1024Mi", "Online")).want(0, "Nothing to do")
	s.plugin("plan -f "+etcd("2Gi", "Restart")).want(0, "db-0 data restart 1Gi to 2Gi")
	s.plugin("plan -f "+etcd("2Gi", "Online")).want(3, v1alpha1.ReasonRestartNotAllowed)

	apply(etcd("2Gi", "Online"))
	s.awaitCondition(v1alpha1.ConditionStalled, v1alpha1.ReasonRestartNotAllowed)
}
