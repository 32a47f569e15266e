package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/test/kube"
)

// The reasons are spelled out in the tables, as users and their scripts read them.
const (
	satisfied   = "Satisfied"
	progressing = "Progressing"
)

type policyCase struct {
	given given
	// creates lists the new changes, with commas between them.
	creates      string
	reason, says string
}

func expectReport(t *testing.T, got report.Report, reason, says string) {
	t.Helper()
	stalls := !slices.Contains([]string{satisfied, progressing, "Paused", "Cancelled", "Prepared"}, reason)
	if got.Reason != reason || got.Stalled != stalls || !strings.Contains(got.Message, says) {
		t.Errorf("reports %+v\nwant %s with %q", got, reason, says)
	}
}

// decided builds a cluster, and returns its policy's next plan.
func decided(t *testing.T, edits given) plan.Plan {
	t.Helper()
	c := newCluster(t, edits...)
	c.guardInputs = true
	return c.forPolicy()
}

func runPolicyCases(t *testing.T, cases map[string]policyCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			next := decided(t, c.given)
			var creates []string
			for _, change := range next.Create {
				creates = append(creates, describeChange(change))
			}
			if got := strings.Join(creates, ", "); got != c.creates {
				t.Errorf("creates %q, want %q", got, c.creates)
			}
			expectReport(t, next.Report, c.reason, c.says)
		})
	}
}

var (
	grow        = resize("data", "2Gi")
	growOffline = all(onClass("data", offline), grow)
)

func storedSize(size string) edit {
	return editSet(func(s *statefulset.Set) { s.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests = kube.Sized(size) })
}

func templateClass(class *string) edit {
	return editSet(func(s *statefulset.Set) { s.Spec.VolumeClaimTemplates[0].Spec.StorageClassName = class })
}

func expansion(way v1alpha1.Expansion) edit {
	return override(v1alpha1.Volume{Name: "data", Expansion: way})
}

func overrideSize(size string) edit {
	return override(v1alpha1.Volume{Name: "data", Size: new(resource.MustParse(size))})
}

func TestWhatHasToGrow(t *testing.T) {
	const canary = "db-2-1 Online data=2Gi"
	runPolicyCases(t, map[string]policyCase{
		"nothing was edited":                    {reason: satisfied, says: "3 of 3"},
		"the template is edited":                {given{grow}, canary, progressing, "0 of 3"},
		"the policy overrides the size":         {given{resize("data", "9Gi"), overrideSize("2Gi")}, canary, progressing, ""},
		"a lower override outranks a template":  {given{grow, overrideSize("1Gi")}, "", satisfied, ""},
		"the template is right, the claims not": {given{storedSize("2Gi")}, canary, progressing, ""},
		"a claim was enlarged by hand":          {given{grownTo("5Gi", "data-db-1")}, "", satisfied, ""},
		"the others still grow":                 {given{grownTo("5Gi", "data-db-2"), grow}, "db-1-1 Online data=2Gi", progressing, "1 of 3"},
		"1024Mi is 1Gi":                         {given{resize("data", "1024Mi")}, "", satisfied, ""},
		"and so is its number of bytes":         {given{overrideSize("1073741824")}, "", satisfied, ""},
		"one byte more is not":                  {given{overrideSize("1073741825")}, "db-2-1 Online data=1073741825", progressing, ""},
		"a lower size":                          {given{resize("data", "512Mi")}, "", satisfied, ""},
		"a mistake is taken back":               {given{resize("data", "200Gi"), resize("data", "1Gi")}, "", satisfied, ""},
		"the provisioner rounded up": {
			given{allGrown, askedByHand("data-db-2", "1Gi"), grow}, "", satisfied, "",
		},
		"a request is not a capacity": {
			given{grow, allGrown, grownTo("1Gi", "data-db-2"), asked("data-db-2", "2Gi")}, canary, progressing, "2 of 3",
		},
		"a claim is not yet Bound": {
			given{grow, allGrown, grownTo("1Gi", "data-db-2"), unbound("data-db-2")}, "", progressing, "data-db-2 to be bound",
		},
		"a claim is being deleted": {
			given{editClaim("data-db-0", func(c *corev1.PersistentVolumeClaim) { c.DeletionTimestamp = new(metav1.Unix(1, 0)) })},
			"", "ClaimDeleted", "kubectl delete pod db-0",
		},
		"a new replica has no claim yet": {given{scale(5)}, "", progressing, "to create 2 more"},
		"two billion replicas":           {given{scale(2e9)}, "", progressing, "to create 1999999997 more"},
		"no replicas":                    {given{scaledDown(0)}, "", satisfied, "0 of 0"},
		"ordinals start at 1": {
			given{podGone("db-0"), scale(2), editSet(func(s *statefulset.Set) { s.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 1} }),
				grow, grownTo("2Gi", "data-db-1", "data-db-2")},
			"db-0-1 Online data=2Gi", satisfied, "2 of 2",
		},
		"paused with work to do":   {given{grow, paused(true)}, "", "Paused", "spec.paused"},
		"being uninstalled":        {given{grow, draining}, "", "Paused", "uninstalled"},
		"paused with none":         {given{paused(true)}, "", satisfied, ""},
		"the set is being deleted": {given{grow, setDeleting}, "", progressing, "being deleted"},
		"the set is being replaced": {
			given{grow, editSet(func(s *statefulset.Set) { s.Recreate = template.Recreating("db") })}, "", progressing, "",
		},
	})
}

func TestOnlineOrOffline(t *testing.T) {
	const live, held = "db-2-1 Online data=2Gi", "db-2-1 Offline data=2Gi"
	runPolicyCases(t, map[string]policyCase{
		"a known provisioner needs no Restart": {given{grow, allow("Online")}, live, progressing, ""},
		"an unknown provisioner is offline":    {given{growOffline}, held, progressing, ""},
		"its class says Online":                {given{growOffline, annotateClass(offline, "Online")}, live, progressing, ""},
		"its class says nonsense":              {given{growOffline, annotateClass(offline, "yes")}, held, progressing, ""},
		"a known one's class says Offline":     {given{grow, annotateClass(online, "Offline")}, held, progressing, ""},
		"the policy outranks the class":        {given{grow, annotateClass(online, "Offline"), expansion("Online")}, live, progressing, ""},
		"the policy says Offline":              {given{grow, expansion("Offline")}, held, progressing, ""},
		"the policy says Auto":                 {given{grow, expansion("Auto")}, live, progressing, ""},
		"no class is named: the claim's own":   {given{onClass("data", offline), templateClass(nil), grow}, held, progressing, ""},
		"the old annotation names the class": {
			given{templateClass(nil), grow, editClaim("data-db-2", func(c *corev1.PersistentVolumeClaim) {
				c.Annotations = map[string]string{corev1.BetaStorageClassAnnotation: offline}
			})},
			"db-1-1 Online data=2Gi, " + held, progressing, "",
		},
		"a refused online attempt falls back": {
			given{grow, asked("data-db-2", "2Gi"), driverSaid("data-db-2", "in use")}, held, progressing, "",
		},
		"an old error does not outrank a grown disk": {
			given{growOffline, allGrown, grownTo("1Gi", "data-db-2"), asked("data-db-2", "2Gi"), driverSaid("data-db-2", "in use"), diskGrew("data-db-2")},
			live, progressing, "",
		},
		"an error about an earlier size is none": {
			given{asked("data-db-2", "1500Mi"), driverSaid("data-db-2", "in use"), grow, asked("data-db-2", "2Gi")}, live, progressing, "",
		},
	})
}

func TestStalls(t *testing.T) {
	failing := all(grow, asked("data-db-2", "2Gi"))
	runPolicyCases(t, map[string]policyCase{
		"a selector that cannot be read": {
			given{selecting("no spaces")}, "", "InvalidSpec", "spec.target.selector",
		},
		"more templates than a change can hold": {
			given{editSet(func(s *statefulset.Set) {
				for i := range 64 {
					s.Spec.VolumeClaimTemplates = append(s.Spec.VolumeClaimTemplates, corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("v", i)}})
				}
			})}, "", "InvalidSpec", "65 claim templates",
		},
		"no set has the name": {
			given{editPolicy(func(p *v1alpha1.VolumePolicySpec) { p.Target.StatefulSet = "bd" })}, "", "TargetNotFound", "no StatefulSet bd",
		},
		"no set has the labels": {given{selecting("blog")}, "", "TargetNotFound", "app=blog"},
		"an unknown template":   {given{grow, override(v1alpha1.Volume{Name: "date"})}, "", "UnknownVolume", `"date"; they have [data]`},
		"an unreadable pending edit": {
			given{storedSize("2Gi"), editSet(func(s *statefulset.Set) { s.Annotations = map[string]string{v1alpha1.PendingEditAnnotation: "{"} })},
			"", "InvalidWish", "Remove it",
		},
		"two policies target one set": {given{grow, rivalPolicy}, "", "PolicyConflict", "VolumePolicy other"},
		"a conflict stops only its own set": {
			given{addSet("cache", 1), selecting("shop"), grow, rivalPolicy}, "cache-0-1 Online data=2Gi", "PolicyConflict", "StatefulSet db",
		},
		"offline under allow Online":     {given{growOffline, allow("Online")}, "", "RestartNotAllowed", "spec.allow to Restart"},
		"the template has another class": {given{templateClass(new(offline)), grow}, "", "MoveNotAllowed", `"offline" is declared`},
		"the policy has another class": {
			given{override(v1alpha1.Volume{Name: "data", StorageClassName: new(offline)})}, "", "MoveNotAllowed", `has StorageClass "online"`,
		},
		"the policy's class does not exist": {
			given{override(v1alpha1.Volume{Name: "data", StorageClassName: new("fats")})}, "", "ClassNotFound", "fats",
		},
		"the class is gone":                   {given{growOffline, classGone(offline)}, "", "ClassNotFound", "offline is gone"},
		"it is gone, and nothing has to grow": {given{classGone(online)}, "", satisfied, ""},
		"the class cannot expand":             {given{onClass("data", fixed), grow}, "", "ClassNotExpandable", "allowVolumeExpansion"},
		"the claim has no class":              {given{onClass("data", ""), grow}, "", "ClassNotExpandable", "no StorageClass"},
		"one volume cannot expand, so no pod restarts for the other": {
			given{onClass("data", offline), onClass("wal", fixed), grow, resize("wal", "2Gi")}, "", "ClassNotExpandable", "wal-db-2",
		},
		"the driver fails under allow Online": {
			given{failing, allow("Online"), driverSaid("data-db-2", "the array is on fire")}, "", "ExpansionFailed", "the array is on fire",
		},
		"a long error leaves room for the remedy": {
			given{failing, allow("Online"), driverSaid("data-db-2", strings.Repeat("é", 5000))}, "", "ExpansionFailed", "é…. Kubernetes keeps trying",
		},
		"no restart makes the impossible possible": {
			given{failing, driverCalledImpossible("data-db-2")}, "", "ExpansionFailed", "Declare a size that it supports",
		},
		"the node calls it impossible": {
			given{failing, diskGrew("data-db-2"), nodeSaid("data-db-2", corev1.PersistentVolumeClaimNodeResizeInfeasible, "bad superblock")},
			"", "ExpansionFailed", "bad superblock",
		},
		"a change's stall is the policy's": {
			given{grow, quota("3Gi"), planned, stepped(1)}, "", "QuotaExceeded", "ResourceQuota disks",
		},
		"a refused request": {
			given{grow, planned, refused("RequestRefused"), stepped(1)}, "", "RequestRefused", "said no",
		},
		"a recreate has failed": {
			given{editSet(func(s *statefulset.Set) { s.Recreate = report.Stall("RecreateFailed", "Lift that rule.") })}, "", "RecreateFailed", "Lift",
		},
	})
}

func TestClaimsThatNoPodMounts(t *testing.T) {
	leftOver := all(onClass("data", offline), scaledDown(2), grow)
	othersDone := grownTo("2Gi", "data-db-0", "data-db-1")
	runPolicyCases(t, map[string]policyCase{
		"they go last":                    {given{scaledDown(2), grow}, "db-1-1 Online data=2Gi", progressing, "0 of 2"},
		"they need no restart":            {given{leftOver, othersDone, allow("Online")}, "db-2-1 Online data=2Gi", satisfied, "2 of 2"},
		"their pod has to go first":       {given{growOffline, scale(2), othersDone}, "", satisfied, ""},
		"their filesystem is left":        {given{leftOver, othersDone, asked("data-db-2", "2Gi"), diskGrew("data-db-2")}, "", satisfied, ""},
		"their failure stalls nothing":    {given{leftOver, othersDone, asked("data-db-2", "2Gi"), driverSaid("data-db-2", "no")}, "", satisfied, ""},
		"nor does a class that is gone":   {given{leftOver, othersDone, classGone(offline)}, "", satisfied, ""},
		"a volume that no container uses": {given{unmounted, grow}, "db-2-1 Online data=2Gi, db-1-1 Online data=2Gi, db-0-1 Online data=2Gi", satisfied, "0 of 0"},
	})
}

func unmounted(c *cluster) {
	c.db().Spec.Template.Spec.Containers = nil
	for _, pod := range c.db().Pods {
		pod.Spec.Containers = nil
	}
}

func TestEachClaimHasARow(t *testing.T) {
	next := decided(t, given{
		func(c *cluster) { c.sets = nil }, addSet("db", 11), scaledDown(10), grow, allow("Online"), after(time.Minute),
		grownTo("3Gi", "data-db-0"), unbound("data-db-1"), asked("data-db-2", "2Gi"),
		asked("data-db-3", "2Gi"), diskGrew("data-db-3"), asked("data-db-4", "2Gi"), driverSaid("data-db-4", "no"),
	})
	var got []string
	for _, row := range next.Claims {
		got = append(got, fmt.Sprintf("%s %s %s %v/%s %s(%s) idle=%t", row.Name, row.Pod, row.Volume, row.Capacity, &row.Declared, row.State, row.Reason, row.Idle))
	}
	want := []string{
		"data-db-0 db-0 data 3Gi/2Gi Satisfied() idle=false",
		"data-db-1 db-1 data <nil>/2Gi Unbound() idle=false",
		"data-db-2 db-2 data 1Gi/2Gi Growing() idle=false",
		"data-db-3 db-3 data 1Gi/2Gi AwaitingNode() idle=false",
		"data-db-4 db-4 data 1Gi/2Gi Stalled(ExpansionFailed) idle=false",
	}
	for ordinal := 5; ordinal <= 10; ordinal++ {
		want = append(want, fmt.Sprintf("data-db-%d db-%[1]d data 1Gi/2Gi Pending() idle=%t", ordinal, ordinal == 10))
	}
	if !slices.Equal(got, want) {
		t.Errorf("rows:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestAChangePinsItsClaimsAndBelongsToItsPolicy(t *testing.T) {
	c := newCluster(t, grow, planned)
	change := c.change("db-2-1")
	if !metav1.IsControlledBy(change, c.policy) || change.Namespace != "shop" || change.Spec.StatefulSet != "db" ||
		change.Spec.Claims[0].UID != c.claim("data-db-2").UID {
		t.Errorf("got %+v", change)
	}
}
