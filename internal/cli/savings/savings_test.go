package savings

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/test/kube"
)

const shop, keptName = "shop", "data-db-0-kept-1"

type (
	fact  func(*Facts)
	given = []fact
)

var defaults = Options{Below: 0.3, To: 0.6}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: shop, Name: name} }

// factsOf has set db, whose two Ready pods each have a PVC of 100Gi that is half full.
func factsOf(facts ...fact) *Facts {
	f := &Facts{Now: time.Now(), Usage: map[client.ObjectKey]v1alpha1.Usage{}}
	f.Sets.Items = []appsv1.StatefulSet{{ObjectMeta: named("db"), Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(2)), VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: named("data")}},
	}}}
	for _, pod := range []string{"db-0", "db-1"} {
		facts = append(given{claim("data-" + pod), running(pod, "data-"+pod), uses("data-"+pod, 50)}, facts...)
	}
	for _, add := range facts {
		add(f)
	}
	return f
}

func claim(name string) fact {
	return func(f *Facts) {
		f.Claims.Items = append(f.Claims.Items, corev1.PersistentVolumeClaim{
			ObjectMeta: named(name), Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("fast")},
			Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: kube.Sized("100Gi")},
		})
	}
}

func editClaim(name string, edit func(*corev1.PersistentVolumeClaim)) fact {
	return func(f *Facts) { edit(pick.Named(f.Claims.Items, name)) }
}

func annotated(name, key, value string) fact {
	return editClaim(name, func(c *corev1.PersistentVolumeClaim) { metav1.SetMetaDataAnnotation(&c.ObjectMeta, key, value) })
}

func mounting(claim string) corev1.PodTemplateSpec {
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{Volumes: []corev1.Volume{{Name: "v", VolumeSource: source}}}}
}

func running(pod, claim string) fact {
	return func(f *Facts) {
		f.Pods.Items = append(f.Pods.Items, corev1.Pod{ObjectMeta: named(pod), Spec: mounting(claim).Spec, Status: corev1.PodStatus{
			Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		}})
	}
}

func editPod(name string, edit func(*corev1.Pod)) fact {
	return func(f *Facts) { edit(pick.Named(f.Pods.Items, name)) }
}

func podGone(name string) fact {
	return func(f *Facts) {
		f.Pods.Items = pick.Where(f.Pods.Items, func(p corev1.Pod) bool { return p.Name != name })
	}
}

func measured(claim string, use v1alpha1.Usage) fact {
	return func(f *Facts) { f.Usage[key(shop, claim)] = use }
}

func uses(claim string, gibibytes int64) fact {
	return measured(claim, v1alpha1.Usage{UsedBytes: gibibytes << 30, AvailableBytes: (100 - gibibytes) << 30})
}

func policy(edit func(*v1alpha1.VolumePolicy)) fact {
	return func(f *Facts) {
		p := v1alpha1.VolumePolicy{ObjectMeta: named("disks"), Status: v1alpha1.VolumePolicyStatus{Claims: []v1alpha1.ClaimStatus{{Name: "data-db-0"}, {Name: "data-db-1"}}}}
		edit(&p)
		f.Policies.Items = append(f.Policies.Items, p)
	}
}

func deployment(replicas int32) fact {
	return func(f *Facts) {
		f.Deployments.Items = []appsv1.Deployment{{ObjectMeta: named("web"), Spec: appsv1.DeploymentSpec{Replicas: &replicas, Template: mounting("loose")}}}
	}
}

func released(edit func(*corev1.PersistentVolume)) fact {
	return func(f *Facts) {
		volume := corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: "pv", Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": "csi"}},
			Spec:       corev1.PersistentVolumeSpec{Capacity: kube.Sized("7Gi"), ClaimRef: &corev1.ObjectReference{Namespace: shop, Name: "old"}},
			Status:     corev1.PersistentVolumeStatus{Phase: corev1.VolumeReleased},
		}
		edit(&volume)
		f.Volumes.Items = append(f.Volumes.Items, volume)
	}
}

func kept(f *Facts) {
	claim(keptName)(f)
	pick.Named(f.Claims.Items, keptName).Annotations = map[string]string{v1alpha1.ReplacedAnnotation: "data-db-0", v1alpha1.ReplacedInAnnotation: "db"}
}

func emptied(f *Facts) {
	uses("data-db-0", 6)(f)
	uses("data-db-1", 12)(f)
}

func scaledDown(f *Facts) {
	f.Sets.Items[0].Spec.Replicas = new(int32(1))
	podGone("db-1")(f)
}

type finding struct {
	given given
	// lines has each one's kind, name and GiB. says is part of their commands and notes.
	lines, says string
}

func expectFindings(t *testing.T, cases map[string]finding) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			var lines, said []string
			for _, line := range Find(factsOf(c.given...), defaults).Lines {
				lines, said = append(lines, fmt.Sprint(line.Kind, " ", line.Name, " ", line.SavedBytes>>30)), append(said, "$ "+line.Command+" # "+line.Note)
			}
			if got := strings.Join(lines, ", "); got != c.lines || !strings.Contains(strings.Join(said, "\n"), c.says) {
				t.Errorf("finds %q with %q\nwant %q with %q", got, said, c.lines, c.says)
			}
		})
	}
}

type valkey struct{}

func (valkey) Resource() string                  { return "vkc cache" }
func (valkey) Field(volume, field string) string { return "spec." + volume + field }

func TestOversizedVolumes(t *testing.T) {
	owned := policy(func(p *v1alpha1.VolumePolicy) {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: "Database", Name: "main", Controller: new(true)}}
	})
	expectFindings(t, map[string]finding{
		"half full":                      {nil, "", ""},
		"the fullest sets the size":      {given{emptied}, "Oversized db/data 160", "$ kubectl stowage resize sts/db data 20Gi --allow Shrink -n shop #"},
		"one is full":                    {given{emptied, uses("data-db-1", 30)}, "", ""},
		"one is not measured":            {given{emptied, measured("data-db-1", v1alpha1.Usage{})}, "", ""},
		"nor one whose pod is away":      {given{emptied, podGone("db-1"), measured("data-db-1", v1alpha1.Usage{})}, "", ""},
		"the inodes are taken":           {given{emptied, measured("data-db-1", v1alpha1.Usage{UsedBytes: 1, AvailableBytes: 99 << 30, UsedInodes: 4, FreeInodes: 6})}, "", ""},
		"a directory of a larger disk":   {given{emptied, measured("data-db-1", v1alpha1.Usage{UsedBytes: 1, AvailableBytes: 1 << 40})}, "", ""},
		"empty":                          {given{uses("data-db-0", 0), uses("data-db-1", 0)}, "Oversized db/data 198", "data 1Gi"},
		"under a policy":                 {given{emptied, policy(func(*v1alpha1.VolumePolicy) {})}, "Oversized disks/data 160", "resize vpol/disks data 20Gi"},
		"whose owner would undo an edit": {given{emptied, owned}, "Oversized disks/data 160", "$  # Its VolumePolicy belongs to Database main"},
		"which is a workload": {
			given{emptied, owned, func(f *Facts) { f.Declarers = map[client.ObjectKey]Declarer{key(shop, "disks"): valkey{}} }},
			"Oversized disks/data 160", "$ kubectl edit vkc cache -n shop # In spec.data, set size to 20Gi",
		},
		"with autoGrow": {
			given{emptied, policy(func(p *v1alpha1.VolumePolicy) {
				p.Spec.Volumes = []v1alpha1.Volume{{Name: "data", AutoGrow: &v1alpha1.AutoGrow{}}}
			})},
			"Oversized disks/data 160", "$ kubectl edit vpol disks -n shop # It is sized by its use",
		},
		"of no StatefulSet": {given{claim("loose"), running("web", "loose"), uses("loose", 3)}, "Oversized loose 95", "$  # If it is a Deployment's"},
	})
}

func TestUnusedClaims(t *testing.T) {
	const listed = "Unused loose 100"
	loose := claim("loose")
	fillsFromWal := policy(func(p *v1alpha1.VolumePolicy) {
		p.Spec.Volumes = []v1alpha1.Volume{{Name: "data", From: []v1alpha1.Source{{Volume: "wal"}}}}
	})
	finished := editPod("job", func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded })
	expectFindings(t, map[string]finding{
		"nothing names it":          {given{loose}, listed, "$ kubectl delete pvc loose -n shop #"},
		"its Job has ended":         {given{loose, running("job", "loose"), finished}, listed, ""},
		"its pod is held":           {given{loose, running("job", "loose"), finished, editPod("job", func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) })}, "", ""},
		"its pod is between starts": {given{podGone("db-1")}, "", ""},
		"it is scaled away":         {given{scaledDown}, "Unused data-db-1 100", "StatefulSet db uses it again"},
		"its Deployment runs":       {given{loose, deployment(1)}, "", ""},
		"or is stopped":             {given{loose, deployment(0)}, listed, "Deployment web uses it"},
		"or cannot be read":         {given{loose, func(f *Facts) { f.WorkloadsHidden = true }}, "", ""},
		"it is new":                 {given{loose, editClaim("loose", func(c *corev1.PersistentVolumeClaim) { c.CreationTimestamp = metav1.Now() })}, "", ""},
		"it has no disk":            {given{loose, editClaim("loose", func(c *corev1.PersistentVolumeClaim) { c.Status.Phase = corev1.ClaimPending })}, "", ""},
		"a move is filling it":      {given{loose, editClaim("loose", func(c *corev1.PersistentVolumeClaim) { c.Labels = map[string]string{v1alpha1.RoleLabel: "new"} })}, "", ""},
		"its set is being replaced": {given{loose, annotated("loose", v1alpha1.RecreatingAnnotation, "uid")}, "", ""},
		"a fill has yet to read it": {given{claim("wal-db-0"), fillsFromWal}, "", ""},
		"or has lost its policy":    {given{claim("wal-db-0"), editPod("db-0", func(p *corev1.Pod) { p.Status.Conditions = nil })}, "", ""},
		"or is done":                {given{claim("wal-db-0"), fillsFromWal, annotated("wal-db-0", v1alpha1.FilledAnnotation, "data")}, "Unused wal-db-0 100", ""},
		"it has an owner": {
			given{loose, editClaim("loose", func(c *corev1.PersistentVolumeClaim) {
				c.OwnerReferences = []metav1.OwnerReference{{Kind: "Cluster", Name: "pg"}}
			})},
			listed, "It belongs to Cluster pg",
		},
		"it is ephemeral": {
			given{claim("db-0-scratch"), editPod("db-0", func(p *corev1.Pod) {
				p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}})
			})}, "", "",
		},
		"a CronJob keeps backups on it": {
			given{loose, func(f *Facts) {
				f.CronJobs.Items = []batchv1.CronJob{{ObjectMeta: named("backup")}}
				f.CronJobs.Items[0].Spec.JobTemplate.Spec.Template = mounting("loose")
			}}, "", "",
		},
	})
}

func TestReleasedVolumes(t *testing.T) {
	const listed = "Released pv 7"
	onDisk := func(name, handle string, phase corev1.PersistentVolumePhase) fact {
		return released(func(v *corev1.PersistentVolume) {
			v.Name, v.Spec.CSI, v.Status.Phase = name, &corev1.CSIPersistentVolumeSource{VolumeHandle: handle}, phase
		})
	}
	retained := released(func(*corev1.PersistentVolume) {})
	expectFindings(t, map[string]finding{
		"its driver can delete it": {given{retained}, listed, `$ kubectl patch pv pv -p '{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}' # It was the volume of PVC old.`},
		"it has no driver":         {given{released(func(v *corev1.PersistentVolume) { v.Annotations = nil })}, listed, "delete its disk yourself"},
		"its driver fails":         {given{released(func(v *corev1.PersistentVolume) { v.Spec.PersistentVolumeReclaimPolicy = "Delete" })}, listed, "kubectl describe pv"},
		"it is being swapped":      {given{released(func(v *corev1.PersistentVolume) { v.Annotations[v1alpha1.StampAnnotation] = "uid" })}, "", ""},
		"another PV has its disk":  {given{onDisk("pv", "a", corev1.VolumeReleased), onDisk("live", "a", corev1.VolumeBound)}, "", ""},
		"or another disk":          {given{onDisk("pv", "a", corev1.VolumeReleased), onDisk("live", "b", corev1.VolumeBound)}, listed, ""},
		"it is bound":              {given{released(func(v *corev1.PersistentVolume) { v.Status.Phase = corev1.VolumeBound })}, "", ""},
		"of another namespace":     {given{retained, func(f *Facts) { f.Namespace = "bank" }}, "", ""},
	})
}

func TestWhichKeptVolumesMayGo(t *testing.T) {
	const listed, stays = "Kept " + keptName + " 100", "$  # "
	audit := func(state v1alpha1.AuditState) fact {
		return func(f *Facts) {
			annotated(keptName, v1alpha1.AuditOrderAnnotation, "{}")(f)
			annotated(keptName, v1alpha1.AuditAnnotation, string(state))(f)
		}
	}
	changing := func(f *Facts) {
		f.Changes.Items = []v1alpha1.VolumeChange{{ObjectMeta: named("db-0-2"), Spec: v1alpha1.VolumeChangeSpec{Pod: "db-0"}}}
	}
	expectFindings(t, map[string]finding{
		"its pod runs without it": {given{kept}, listed, "$ kubectl stowage prune sts/db " + keptName + " -n shop #"},
		"its audit has passed":    {given{kept, audit(v1alpha1.AuditPassed)}, listed, "$ kubectl stowage prune"},
		"or has yet to":           {given{kept, audit(v1alpha1.AuditPending)}, listed, stays + "Its audit has yet"},
		"or found a difference":   {given{kept, audit(v1alpha1.AuditDiffers)}, listed, stays + "Its audit has ended as Differs"},
		"a rollback is asked for": {given{kept, policy(func(p *v1alpha1.VolumePolicy) { p.Spec.Rollback = []v1alpha1.Rollback{{To: keptName}} })}, listed, stays + "VolumePolicy disks"},
		"its pod has a change":    {given{kept, changing}, listed, stays + "VolumeChange db-0-2"},
		"it is the only copy":     {given{kept, editClaim("data-db-0", func(c *corev1.PersistentVolumeClaim) { c.DeletionTimestamp = new(metav1.Now()) })}, listed, stays + "PVC data-db-0"},
		"someone is reading it":   {given{kept, running("rescue", keptName)}, listed, stays + "Pod rescue"},
		"its pod is not Ready":    {given{kept, editPod("db-0", func(p *corev1.Pod) { p.Status.Conditions = nil })}, listed, stays + "Pod db-0 is not Ready"},
		"or is gone":              {given{kept, podGone("db-0")}, listed, stays + "Pod db-0 is not Ready"},
	})
}

func TestTotalsAndPrices(t *testing.T) {
	options := defaults
	options.Prices = map[string]float64{"fast": 0.25}
	r := Find(factsOf(released(func(v *corev1.PersistentVolume) { v.Spec.StorageClassName = "slow" }), kept, emptied, claim("busy"), running("web", "busy")), options)
	var order []Kind
	for _, line := range r.Lines {
		order = append(order, line.Kind)
	}
	got := fmt.Sprint(order, r.Total.SavedBytes>>30, *r.Total.PerMonth, *r.ByKind[Kept].PerMonth, r.ByKind[Released].PerMonth, r.Unpriced, r.Unmeasured)
	if want := "[Oversized Kept Released] 267 65 25 <nil> [slow] 1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestACommandKeepsToItsCluster(t *testing.T) {
	r := Find(factsOf(claim("loose")), defaults)
	r.AddFlags(map[string]string{"context": "it's $(test)", "server": ""})
	if want := `kubectl delete pvc loose -n shop --context='it'\''s $(test)'`; r.Lines[0].Command != want {
		t.Errorf("got %s, want %s", r.Lines[0].Command, want)
	}
}
