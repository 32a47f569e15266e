package plan_test

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/volume/target/statefulset"
)

func TestTheCanary(t *testing.T) {
	canaryDone := all(grow, reached("db-2-1", "Succeeded"))
	runPolicyCases(t, map[string]policyCase{
		"the others wait for it":         {given{grow, planned}, "", progressing, "pod db-2"},
		"and follow together":            {given{canaryDone}, "db-1-1 Online data=2Gi, db-0-1 Online data=2Gi", progressing, "1 of 3"},
		"a larger size needs a new one":  {given{canaryDone, resize("data", "3Gi")}, "db-2-2 Online data=3Gi", progressing, ""},
		"a lower size does not":          {given{canaryDone, resize("data", "1536Mi")}, "db-1-1 Online data=1536Mi, db-0-1 Online data=1536Mi", progressing, ""},
		"an unready pod is the one":      {given{grow, fillsDisk("db-0")}, "db-0-1 Online data=2Gi", progressing, ""},
		"a pod that is away is not":      {given{grow, podGone("db-2")}, "db-1-1 Online data=2Gi", progressing, ""},
		"a claim under way is the one":   {given{grow, asked("data-db-0", "2Gi")}, "db-0-1 Online data=2Gi", progressing, ""},
		"one pod's volumes go together":  {given{onClass("wal", online), grow, resize("wal", "3Gi")}, "db-2-1 Online data=2Gi wal=3Gi", progressing, "0 of 6"},
		"each set has its own":           {given{addSet("cache", 2), selecting("shop"), grow}, "db-2-1 Online data=2Gi, cache-1-1 Online data=2Gi", progressing, "0 of 5"},
		"a filesystem has to catch up":   {given{asked("data-db-2", "2Gi"), diskGrew("data-db-2"), resize("data", "3Gi")}, "db-2-1 Online data=2Gi", progressing, ""},
		"its impossible size is lowered": {given{asked("data-db-2", "200Gi"), driverCalledImpossible("data-db-2"), grow}, "db-2-1 Online data=2Gi", progressing, ""},
		"but not one asked for by hand": {
			given{askedByHand("data-db-2", "200Gi"), driverCalledImpossible("data-db-2"), grow}, "", "ExpansionFailed", "too large",
		},
	})
}

func TestWhichPodsRestart(t *testing.T) {
	const top = "db-2-1 Offline data=2Gi"
	// downForAnotherReason has a pod that is not Ready and whose claim is large enough.
	downForAnotherReason := func(pod string) edit { return all(grownTo("2Gi", "data-"+pod), crashLoops(pod)) }
	runPolicyCases(t, map[string]policyCase{
		"one restart serves all of a pod's volumes": {
			given{onClass("data", offline), onClass("wal", offline), grow, resize("wal", "3Gi")}, "db-2-1 Offline data=2Gi wal=3Gi", progressing, "",
		},
		"a pod's online volumes go before its restart": {
			given{onClass("data", offline), onClass("wal", online), grow, resize("wal", "3Gi")}, "db-2-1 Online wal=3Gi", progressing, "",
		},
		"a change that has yet to evict takes up the room": {given{growOffline, planned}, "", progressing, ""},
		"so does one whose pod is not back":                {given{growOffline, reached("db-2-1", "Resuming")}, "", progressing, ""},
		"then the next pod goes":                           {given{growOffline, reached("db-2-1", "Succeeded")}, "db-1-1 Offline data=2Gi", progressing, "1 of 3"},
		"maxUnavailable is 2":                              {given{growOffline, maxUnavailable(2)}, top + ", db-1-1 Offline data=2Gi", progressing, ""},
		"the room is shared by all sets": {
			given{addSet("cache", 1), selecting("shop"), grow, expansion("Offline")}, top, progressing, "",
		},
		"a pod of another set is down": {
			given{addSet("cache", 1), selecting("shop"), growOffline, downForAnotherReason("cache-0")}, "", "DisruptionBlocked", "cache-0",
		},
		"a pod with a full disk goes first": {given{growOffline, fillsDisk("db-0")}, "db-0-1 Offline data=2Gi", progressing, ""},
		"unready pods need no room": {
			given{growOffline, fillsDisk("db-0"), fillsDisk("db-1")}, "db-1-1 Offline data=2Gi, db-0-1 Offline data=2Gi", progressing, "",
		},
		"but they use it up": {
			given{growOffline, parallel, maxUnavailable(2), fillsDisk("db-0")}, "db-0-1 Offline data=2Gi, " + top, progressing, "",
		},
		"a pod is down for another reason": {
			given{growOffline, parallel, downForAnotherReason("db-0")}, "", "DisruptionBlocked", "maxUnavailable is 1 and these pods are not Ready: db-0",
		},
		"there is room besides it": {given{growOffline, parallel, maxUnavailable(2), downForAnotherReason("db-0")}, top, progressing, ""},
		"a pod that OrderedReady keeps away behind it takes room too": {
			given{addSet("cache", 2), selecting("shop"), growOffline, maxUnavailable(2), downForAnotherReason("cache-0"),
				grownTo("2Gi", "data-cache-1"), podGone("cache-1")},
			"", "DisruptionBlocked", "maxUnavailable is 2",
		},
		"a lower pod that is only restarting is no stall": {
			given{addSet("cache", 1), selecting("shop"), growOffline, maxUnavailable(3), downForAnotherReason("cache-0"), podDeleted("db-0")},
			"", progressing, "once the other pods are Ready",
		},
		"OrderedReady would not bring a higher pod back": {
			given{growOffline, maxUnavailable(2), downForAnotherReason("db-0")}, "", "DisruptionBlocked", "OrderedReady",
		},
		"a pod is missing":                  {given{growOffline, parallel, podGone("db-0")}, "", progressing, "once the other pods are Ready"},
		"a pod terminates":                  {given{growOffline, parallel, podDeleted("db-0")}, "", progressing, "once the other pods are Ready"},
		"a pod is still starting":           {given{growOffline, parallel, stillStarting("db-0")}, "", progressing, "finish starting"},
		"it has been starting for too long": {given{growOffline, parallel, stillStarting("db-0"), after(time.Minute)}, "db-0-1 Offline data=2Gi", progressing, ""},
		"a pod is within minReadySeconds":   {given{growOffline, minReady, reached("db-2-1", "Succeeded")}, "", progressing, ""},
		"it is past them":                   {given{growOffline, minReady, reached("db-2-1", "Succeeded"), after(time.Minute)}, "db-1-1 Offline data=2Gi", progressing, ""},
		"the image changes too":             {given{growOffline, newImage}, "", progressing, "finish its rollout"},
		"the set's controller lags":         {given{growOffline, editSet(func(s *statefulset.Set) { s.Generation++ })}, "", progressing, "finish its rollout"},
		"OnDelete has an upgrade staged":    {given{growOffline, newImage, onDelete}, "", "DisruptionBlocked", "OnDelete"},
		"OnDelete has none":                 {given{growOffline, onDelete}, top, progressing, ""},
		"pods that fail with a held one are not down already": {
			given{growOffline, parallel, reached("db-2-1", "Growing"), after(time.Second), failsNow("db-0"), failsNow("db-1")}, "", progressing, "",
		},
		"unless it cannot return before them": {
			given{growOffline, reached("db-2-1", "Growing"), failsNow("db-0")}, "db-0-1 Offline data=2Gi", progressing, "",
		},
		"nor just after it is back": {
			given{growOffline, parallel, reached("db-2-1", "Growing"), failsNow("db-0"), failsNow("db-1"), reached("db-2-1", "Succeeded")},
			"", progressing, "recover",
		},
		"but they are if they stay so": {
			given{growOffline, parallel, reached("db-2-1", "Growing"), failsNow("db-0"), reached("db-2-1", "Succeeded"), after(time.Minute)},
			"db-0-1 Offline data=2Gi", progressing, "",
		},
		"a larger size keeps the fallback": {
			given{onClass("data", boaster), asked("data-db-2", "1536Mi"), driverSaid("data-db-2", "in use"), grow}, top, progressing, "",
		},
		"nothing rolls below a partition":    {given{growOffline, newImage, partition(3)}, top, progressing, ""},
		"a full disk does not wait for that": {given{growOffline, newImage, fillsDisk("db-1")}, "db-1-1 Offline data=2Gi", progressing, ""},
		"the set is scaled up too":           {given{growOffline, scale(4)}, "", progressing, "once the other pods are Ready"},
		"the set is scaled down too":         {given{growOffline, scale(2)}, "", progressing, "finish its rollout"},
		"a pod has another owner": {
			given{growOffline, editPod("db-2", func(p *corev1.Pod) { p.OwnerReferences = nil })}, "db-1-1 Offline data=2Gi", progressing, "",
		},
	})
}

func stillStarting(pod string) edit {
	return all(podReplaced(pod), kubeletActs(pod), editPod(pod, func(p *corev1.Pod) { p.Status.Conditions = nil }))
}

func failsNow(pod string) edit {
	return func(c *cluster) {
		c.then(crashLoops(pod))
		c.pod(pod).Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: c.time()}}
	}
}

func minReady(c *cluster) { c.db().Spec.MinReadySeconds = 60 }
func onDelete(c *cluster) { c.db().Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType }

func partition(at int32) edit {
	return editSet(func(s *statefulset.Set) {
		s.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &at}
	})
}

func TestAfterAFailedRestart(t *testing.T) {
	const retry = "db-2-2 Offline data=2Gi retry 1"
	failed := all(growOffline, driverFails(true), reached("db-2-1", "Failed"), settled)
	fallbackFailed := all(onClass("data", boaster), grow, reached("db-2-2", "Detaching"), driverFails(true), reached("db-2-2", "Failed"), settled)
	runPolicyCases(t, map[string]policyCase{
		"no other pod is risked":       {given{failed}, "", "ExpansionFailed", "the array is on fire"},
		"nor this one, for a while":    {given{failed, after(59 * time.Minute)}, "", "ExpansionFailed", "delete VolumeChange db-2-1"},
		"a full disk is still tried":   {given{failed, fillsDisk("db-0")}, "db-0-1 Offline data=2Gi", "ExpansionFailed", ""},
		"an hour later it tries again": {given{failed, after(time.Hour)}, retry, progressing, ""},
		"sooner if the driver says something new": {
			given{failed, after(30 * time.Second), driverSaid("data-db-2", "the volume is in use")}, retry, progressing, "",
		},
		"at once if the policy is edited":  {given{failed, paused(false)}, "db-2-2 Offline data=2Gi", progressing, ""},
		"at once if the size is":           {given{failed, resize("data", "3Gi")}, "db-2-2 Offline data=3Gi", progressing, ""},
		"at once if the change is deleted": {given{failed, changeDeleted("db-2-1")}, "db-2-1 Offline data=2Gi", progressing, ""},
		"at once after a refusal, which a dry run can check": {
			given{heldGrowing, refused("QuotaExceeded"), stepped(2), podReplaced("db-2"), kubeletActs("db-2")}, retry, progressing, "",
		},
		"a fallback is tried only once": {given{fallbackFailed, driverFails(false), settled, after(1000 * time.Hour)}, "", "ExpansionFailed", "delete VolumeChange db-2-2"},
	})
}

func TestRetriesGrowRare(t *testing.T) {
	c := newCluster(t, growOffline, driverFails(true))
	var hours []int
	for range 8 {
		wait := c.then(settled).forPolicy().RecheckAfter
		hours = append(hours, int(wait.Round(time.Hour).Hours()))
		c.then(after(wait))
	}
	if want := []int{1, 1, 1, 1, 2, 9, 24, 24}; !slices.Equal(hours, want) || len(c.evicted) != len(want) {
		t.Errorf("waited %v hours around %d evictions, want %v", hours, len(c.evicted), want)
	}
}

func TestOldChangesArePruned(t *testing.T) {
	c := newCluster(t, scaledDown(1), editSet(func(s *statefulset.Set) { delete(s.Claims, "data-db-1"); delete(s.Claims, "data-db-2") }),
		grow, settled, expansion("Offline"), resize("data", "3Gi"), settled, resize("data", "4Gi"), settled)
	var names []string
	for _, change := range c.db().Changes {
		names = append(names, describeChange(&change))
	}
	if want := []string{"db-0-1 Online data=2Gi", "db-0-3 Offline data=4Gi"}; !slices.Equal(names, want) {
		t.Errorf("kept %q, want the last of each kind: %q", names, want)
	}

	c.then(resize("data", "5Gi"), reached("db-0-4", "Succeeded"))
	c.change("db-0-3").OwnerReferences[0].UID = "another policy"
	if pruned := c.forPolicy().Delete; len(pruned) > 0 {
		t.Errorf("deletes %s, which another policy owns", pruned[0].Name)
	}
}
