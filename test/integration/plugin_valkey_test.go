package integration

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/test/must"
)

// stageValkey plays the Valkey controller for the clusters cache, which has a policy, and scratch, which has no storage.
// The manager is frozen from then on, so that the statuses stay as they are written here.
func (s scene) stageValkey(allow v1alpha1.Allow) {
	s.Helper()
	s.run(statefulSet().Named("cache-0-0").Volume("nodeconf", "1Gi"))
	s.run(statefulSet().Named("cache-0-1").Volume("nodeconf", "1Gi"))
	s.keepVolumeOf("data", "cache-0-0")
	disks := policy().Named("cache").Selecting("app", metav1.LabelSelectorOpExists).Volume("data").Size("1Gi")
	disks.policy.Spec.Allow, disks.volume().Allow = v1alpha1.AllowMove, allow
	s.addPolicy(disks)
	s.plugin("wait cache").want(0)
	s.awaitKept("cache")

	s.freezeManager()
	s.dropValkeyAtEnd()
	s.stageCluster("scratch")
	owner := s.stageCluster("cache")
	must.Succeed(s, edit(s, admin, get[v1alpha1.VolumePolicy](s, "cache"), func(policy *v1alpha1.VolumePolicy) { policy.OwnerReferences = owner }))
}

func (s scene) stageCluster(name string) []metav1.OwnerReference {
	s.Helper()
	cluster := &v1alpha1.ValkeyCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
	s.create(cluster)
	editStatus(s, cluster, func(cluster *v1alpha1.ValkeyCluster) {
		cluster.Status.ObservedGeneration = cluster.Generation
		report.Report{Reason: v1alpha1.ReasonSatisfied, Message: "Every slot is served."}.SetConditions(&cluster.Status.Conditions, cluster.Generation, time.Now())
	})
	owner := []metav1.OwnerReference{*metav1.NewControllerRef(cluster, v1alpha1.GroupVersion.WithKind("ValkeyCluster"))}
	node := &v1alpha1.ValkeyNode{ObjectMeta: metav1.ObjectMeta{Name: name + "-0-0", OwnerReferences: owner}}
	s.create(node)
	editStatus(s, node, func(node *v1alpha1.ValkeyNode) {
		node.Status = v1alpha1.ValkeyNodeStatus{Role: v1alpha1.RolePrimary, Slots: 16384, Ready: true, Version: "9.0.1", ID: "abc", Pod: node.Name + "-0"}
	})
	return owner
}

// keepVolumeOf leaves what an earlier move of a set's first pod would have.
func (s scene) keepVolumeOf(volume, set string) {
	s.Helper()
	claim := statefulset.ClaimName(volume, set+"-0")
	kept := claimTemplate(model.KeptClaimStem(claim)+"-1", "1Gi")
	kept.Annotations = map[string]string{v1alpha1.ReplacedAnnotation: claim, v1alpha1.ReplacedInAnnotation: set}
	s.create(&kept)
	s.bind(&kept)
}

func (s scene) awaitKept(policy string) {
	s.Helper()
	must.Await(s, "the kept volume", func() (bool, any) {
		status := get[v1alpha1.VolumePolicy](s, policy).Status
		return len(status.Replaced) > 0, status
	})
}

func (o outcome) without(words ...string) {
	o.Helper()
	for _, word := range words {
		if strings.Contains(o.out, word) {
			o.Errorf("%s prints\n%sWant no %q.", o.line, o.out, word)
		}
	}
}

func TestPluginStatusOfValkeyClusters(t *testing.T) {
	s := newScene(t)
	s.stageValkey(v1alpha1.AllowMove)
	const (
		cache   = "cache: Ready. Every slot is served. SHARD SERVER ROLE SLOTS READY VERSION 0 cache-0-0 Primary 16384 yes 9.0.1 CLAIM"
		scratch = "scratch: Ready. Every slot is served."
		policy  = "PVCs have their declared size"
	)

	s.plugin("status").want(0, cache, "nodeconf-cache-0-1-0", scratch).without(policy)
	s.plugin("status cache").want(0, cache).without("scratch", policy)
	s.plugin("status valkeycluster/cache -o wide").want(0, "9.0.1 abc cache-0-0-0")
	s.plugin("status vpol/cache").want(0, policy).without("SHARD")
	s.plugin("status scratch").want(0, scratch, "scratch-0-0 Primary").without("CLAIM", "cache")
	s.plugin("status scrach").want(1, "Did you mean scratch?")
	s.plugin("status vkc/cahce").want(1, `no ValkeyCluster "cahce"`, "Did you mean cache?")
	s.plugin("__complete status s").want(0, "scratch")

	for args, want := range map[string]string{"": "VolumePolicyList", " vkc/cache": "VolumePolicy", " scratch": "ValkeyCluster"} {
		var printed metav1.TypeMeta
		must.Succeed(s, json.Unmarshal([]byte(s.plugin("status"+args+" -o json").want(0).out), &printed))
		if printed.Kind != want {
			t.Errorf("The JSON of status%s is a %s, want a %s.", args, printed.Kind, want)
		}
	}

	reader := s.reader("volumepolicies", "volumechanges", "statefulsets")
	s.plugin("status cache"+reader).want(0, policy).without("SHARD")
	s.plugin("status vkc/cache"+reader).want(1, "Permission denied", `"valkeyclusters"`)
}

func TestPluginLeavesToAValkeyClusterWhatItWrites(t *testing.T) {
	s := newScene(t)
	s.stageValkey(v1alpha1.AllowRestart)
	before := get[v1alpha1.VolumePolicy](s, "cache")

	s.plugin("resize cache data 2Gi").want(1, "ValkeyCluster cache", "Set spec.storage.size there")
	s.plugin("resize sts/cache-0-0 nodeconf 2Gi").want(1, "Set spec.nodeConfStorage.size there")
	s.plugin("rollback cache --allow Move --leave-later-writes-behind").want(3, "Set spec.storage.allow there")
	s.plugin("plan vkc/cache data --size 2Gi").want(0, "cache-0-1-0 data in place", "data is limited to allow: Restart", "there, in spec.storage.")
	s.plugin("wait vkc/cache").want(0, "cache: Ready.")
	s.plugin("wait vkc/scratch").want(1, "A cluster with no storage has none")
	if now := get[v1alpha1.VolumePolicy](s, "cache"); now.Generation != before.Generation {
		t.Fatalf("The policy has become %+v.", now.Spec)
	}

	s.plugin("pause vkc/cache").want(0, "cache paused")
	s.plugin("resume vkc/cache").want(0, "cache resumed")
}

func TestPluginRollsBackAValkeyClustersVolume(t *testing.T) {
	s := newScene(t)
	s.stageValkey(v1alpha1.AllowShrink)

	s.plugin("rollback vkc/cache --allow Move --leave-later-writes-behind").want(0, "cache changed")

	if spec := get[v1alpha1.VolumePolicy](s, "cache").Spec; len(spec.Rollback) != 1 || spec.Volumes[0].Allow != v1alpha1.AllowShrink {
		t.Errorf("The policy is %+v.", spec)
	}
}

func TestPluginRaisesAVolumesOwnAllow(t *testing.T) {
	s := newScene(t)
	s.keepVolumeOf("data", db)
	held := policy().AllowRestart().Paused().Volume("data")
	held.volume().Allow = v1alpha1.AllowOnline
	s.start(statefulSet().Class(unlistedClass), held)
	s.awaitKept(db)

	s.plugin("resize db data 2Gi --yes").want(3, "Set the allow of volume data in spec.volumes to Restart", "--allow Restart")
	s.plugin("resize db data 2Gi --allow Restart --yes").want(0, "changed. Volume data now has allow: Restart, and had Online.")
	s.plugin("rollback db --leave-later-writes-behind").want(3, "has Restart for volume data")
	s.plugin("rollback db --allow Move --leave-later-writes-behind").want(0, "It now has allow: Move", "Volume data now has allow: Move")
}

func TestPluginAndOperatorAgreeOnWhichPodIsLast(t *testing.T) {
	s := newScene(t)
	s.run(statefulSet().Named("a").Class(unlistedClass))
	s.run(statefulSet().Named("b").Class(unlistedClass))
	s.addPolicy(policy().Selecting("app", metav1.LabelSelectorOpExists).AllowRestart().Volume("data").Size("1Gi"))
	s.awaitReady("1Gi")
	s.plugin("plan db --size 2Gi").want(0, "1 a-0 data restart 1Gi to 2Gi 2 b-0")

	before := managerLog.reconciles(s.namespace)
	must.Succeed(s, edit(s, admin, get[corev1.Pod](s, "a-0"), func(pod *corev1.Pod) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.RestartLastAnnotation, "true")
	}))
	must.Await(s, "the annotation to wake the policy", func() (bool, any) { return managerLog.reconciles(s.namespace) > before, nil })

	s.plugin("resize db data 2Gi --yes").want(0, "1 b-0 data restart 1Gi to 2Gi 2 a-0")
	s.awaitStep("b-0-1", v1alpha1.StepDetaching)
	if changes := s.changes(); len(changes) != 1 {
		t.Errorf("The changes are %+v.", changes)
	}
}
