package plan_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/plan"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/argocd"
	"stowage.dev/stowage/test/must"
)

// layOut gives a set mounts such as "data:/srv" or "data:/srv:subPath". A volume is a template, unless its name is that
// of one of podVolumes.
func layOut(set *appsv1.StatefulSet, mounts ...string) {
	spec := &set.Spec
	spec.VolumeClaimTemplates, spec.Template.Spec = nil, corev1.PodSpec{Containers: []corev1.Container{{Name: "server"}}}
	server := &spec.Template.Spec.Containers[0]
	for _, mount := range mounts {
		parts := append(strings.Split(mount, ":"), "")
		if source, ok := podVolumes[parts[0]]; ok {
			spec.Template.Spec.Volumes = append(spec.Template.Spec.Volumes, corev1.Volume{Name: parts[0], VolumeSource: source})
		} else {
			withTemplate(&statefulset.Set{StatefulSet: set}, parts[0], online)
			server.VolumeMounts = server.VolumeMounts[:len(server.VolumeMounts)-1]
		}
		server.VolumeMounts = append(server.VolumeMounts, corev1.VolumeMount{Name: parts[0], MountPath: parts[1], SubPath: parts[2]})
	}
}

var podVolumes = map[string]corev1.VolumeSource{
	"scratch":  {EmptyDir: &corev1.EmptyDirVolumeSource{}},
	"settings": {ConfigMap: &corev1.ConfigMapVolumeSource{}},
	"nfs":      {NFS: &corev1.NFSVolumeSource{}},
	"named":    {PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data-db-0"}},
}

// laidOut has db-0 start on some mounts, and keeps all earlier claims.
func laidOut(mounts ...string) edit {
	return all(editSet(func(set *statefulset.Set) { layOut(set.StatefulSet, mounts...) }), podReplaced("db-0"), kubeletActs("db-0"))
}

// editedTo goes through the webhook, and so waits for a recreate.
func editedTo(mounts ...string) edit {
	return editSet(func(set *statefulset.Set) {
		updated := set.DeepCopy()
		layOut(updated, mounts...)
		_, err := pending.Record(set.StatefulSet, updated)
		must.Do(err)
		set.StatefulSet = updated
	})
}

// remadeWith is a set that its owner has deleted, and is about to create.
func remadeWith(mounts ...string) edit {
	return all(podGone("db-0"), editSet(func(set *statefulset.Set) { layOut(set.StatefulSet, mounts...) }))
}

func recreated(c *cluster) { must.Do(pending.CarryOut(c.db().StatefulSet)) }

func withVolume(volume v1alpha1.Volume) edit {
	return editPolicy(func(p *v1alpha1.VolumePolicySpec) { p.Volumes = append(slices.Clone(p.Volumes), volume) })
}

func mayStartOn(volume string, state v1alpha1.VolumeState) edit {
	return withVolume(v1alpha1.Volume{Name: volume, MayStart: []v1alpha1.VolumeState{state}})
}

func carried(volume string, sources ...v1alpha1.Source) edit {
	return all(mayMove, withVolume(v1alpha1.Volume{Name: volume, From: sources}))
}

func fillDone(claim string) edit {
	return editClaim(claim, func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.DataSourceRef, claim.Spec.VolumeName = &corev1.TypedObjectReference{APIGroup: &v1alpha1.GroupVersion.Group}, "filled"
	})
}

// annotationsMade carries out what the policy has to note on claims.
func annotationsMade(c *cluster) {
	for range 5 {
		for _, edit := range plan.For(c.policyState()).Annotate {
			c.claim(edit.Claim.Name).Annotations = edit.Annotations
		}
	}
}

var (
	apart  = []string{"data:/srv/data", "wal:/srv/wal"}
	onData = all(onePod, laidOut("data:/data"))
	merged = all(onClass("wal", online), onePod, filledFrom(into("data", "data"), into("wal", "wal")), claimGone("wal-db-1", "wal-db-2"),
		laidOut(apart...), laidOut("all:/srv"), fillDone("all-db-0"), marked, annotated("wal-db-0", v1alpha1.FilledAnnotation, "all"))
	split    = all(onData, carried("wal", v1alpha1.Source{Volume: "data", SubPath: "wal"}), laidOut("data:/data", "wal:/wal"), fillDone("wal-db-0"))
	cleanUp  = claimGone("data-db-0", "wal-db-0")
	wentBack = all(merged, laidOut(apart...), annotationsMade)
	fillBack = all(override(), carried("data", v1alpha1.Source{Volume: "all", SubPath: "data"}), carried("wal", v1alpha1.Source{Volume: "all", SubPath: "wal"}))
)

type layoutCase struct {
	given given
	// says is part of the refusal, if there is to be one.
	says string
}

func runLayoutCases(t *testing.T, check func(*v1alpha1.VolumePolicy, statefulset.Set) error, cases map[string]layoutCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			observed := newCluster(t, c.given...)
			if err := check(observed.policy, *observed.db()); (err == nil) != (c.says == "") || (err != nil && !strings.Contains(err.Error(), c.says)) {
				t.Errorf("got %v, want %q", err, c.says)
			}
		})
	}
}

func TestWhichEditsLeaveDataBehind(t *testing.T) {
	const empty, stale = v1alpha1.VolumeEmpty, v1alpha1.VolumeStale
	renamed := all(onData, editedTo("disk:/data"))
	runLayoutCases(t, template.CheckEdit, map[string]layoutCase{
		"a rename":                     {given{renamed}, "volume disk from: [{volume: data}]"},
		"with a from":                  {given{renamed, carried("disk", into("data", ""))}, ""},
		"that puts the data elsewhere": {given{renamed, carried("disk", into("data", "data"))}, "empty volume at /data"},
		"that names another source":    {given{renamed, carried("disk", into("typo", ""))}, "empty volume at /data"},
		"meant to be empty":            {given{renamed, mayStartOn("disk", empty)}, ""},
		"meant for a claim that isn't": {given{renamed, mayStartOn("disk", stale)}, "mayStart: [Empty]"},
		"of a volume with no claims":   {given{renamed, claimGone("data-db-0", "data-db-1", "data-db-2")}, ""},
		"with only a scaled-down one":  {given{laidOut("data:/data"), scaledDown(0), claimGone("data-db-0", "data-db-1"), editedTo("disk:/data")}, "data-db-2"},
		"with a new path":              {given{onData, editedTo("disk:/var/db")}, "lose PVC data-db-0"},
		"with both":                    {given{onData, editedTo("disk:/var/db"), carried("disk", into("data", "db"))}, ""},
		"with a subPath":               {given{onePod, laidOut("data:/data:db"), editedTo("disk:/data/")}, "{volume: data, subPath: db}"},
		"with its container's": {given{onePod, laidOut("data:/data"), editSet(func(s *statefulset.Set) { s.Spec.Template.Spec.Containers[0].Name = "old" }),
			editedTo("disk:/data")}, "at /data"},
		"with new settings inside": {given{onData, editedTo("disk:/data", "settings:/data/conf"), carried("disk", into("data", ""))}, ""},

		"a volume beside the others":     {given{onData, editedTo("data:/data", "logs:/data2")}, ""},
		"over one of their directories":  {given{onData, editedTo("data:/data", "wal:/data/wal")}, "{volume: data, subPath: wal}"},
		"which is split off":             {given{onData, editedTo("data:/data", "wal:/data/wal"), carried("wal", v1alpha1.Source{Volume: "data", SubPath: "wal"})}, ""},
		"in place of an emptyDir":        {given{onePod, laidOut("scratch:/data"), editedTo("disk:/data")}, ""},
		"in place of a share":            {given{onePod, laidOut("nfs:/data"), editedTo("disk:/data")}, "in place of volume nfs"},
		"in place of its own claim":      {given{onePod, laidOut("named:/data"), editedTo("data:/data")}, ""},
		"a removal":                      {given{onePod, laidOut(apart...), editedTo("data:/srv/data")}, "volume wal mayStart: [Empty]"},
		"which is taken back":            {given{onePod, laidOut(apart...), laidOut("data:/srv/data"), editedTo(apart...)}, ""},
		"for an emptyDir":                {given{onData, editedTo("scratch:/data")}, "volume scratch mayStart: [Empty]"},
		"which is meant":                 {given{onData, editedTo("scratch:/data"), mayStartOn("scratch", empty)}, ""},
		"for a share":                    {given{onData, editedTo("nfs:/data")}, "volume nfs mayStart: [Stale]"},
		"that bares an outer volume":     {given{onePod, laidOut("data:/data", "wal:/data/wal"), editedTo("data:/data")}, "volume data mayStart: [Stale]"},
		"of a directory once split off":  {given{split, editedTo("data:/data")}, "newer data is in volume wal"},
		"as that is renamed":             {given{split, editedTo("data:/data", "log:/wal"), carried("log", into("wal", ""))}, ""},
		"a rename that no pod has made":  {given{renamed, recreated, editedTo("data:/data")}, ""},
		"a rename that one has":          {given{onData, laidOut("disk:/data"), editedTo("data:/data")}, "old data of PVC data-db-0"},
		"for which Empty does not vouch": {given{onData, laidOut("disk:/data"), editedTo("data:/data"), mayStartOn("data", empty)}, "mayStart: [Stale]"},

		"a merge":                     {given{merge, laidOut(apart...), editedTo("all:/srv")}, ""},
		"with no from":                {given{merge, override(), laidOut(apart...), editedTo("all:/srv")}, "from: [{volume: data, path: data}, {volume: wal, path: wal}]"},
		"that forgets a source":       {given{merge, filledFrom(into("data", "data")), laidOut(apart...), editedTo("all:/srv")}, "at /srv/wal"},
		"going back":                  {given{merged, editedTo(apart...)}, "old data of PVC data-db-0 at /srv/data"},
		"beside the merged volume":    {given{merged, editedTo("all:/srv", "data:/old")}, ""},
		"with the sources deleted":    {given{merged, cleanUp, editedTo(apart...)}, "from: [{volume: all, subPath: data}]"},
		"with the data carried":       {given{merged, cleanUp, fillBack, editedTo(apart...)}, ""},
		"but the old claims in place": {given{merged, fillBack, editedTo(apart...)}, "delete the old PVCs of data"},
		"to the old data, as meant":   {given{merged, mayStartOn("data", stale), mayStartOn("wal", stale), editedTo(apart...)}, ""},
		"a second merge":              {given{wentBack, editedTo("all:/srv")}, "old data of PVC all-db-0"},
		"under other paths":           {given{wentBack, editedTo("all:/klio")}, "old data of PVC all-db-0"},
		"with the old copy deleted":   {given{wentBack, claimGone("all-db-0"), editedTo("all:/srv")}, ""},
	})
}

func TestWhichRemovalsLeaveDataBehind(t *testing.T) {
	const empty, stale = v1alpha1.VolumeEmpty, v1alpha1.VolumeStale
	two := all(onePod, laidOut(apart...))
	unmounted := editSet(func(set *statefulset.Set) {
		server := &set.Spec.Template.Spec.Containers[0]
		server.VolumeMounts = server.VolumeMounts[:len(server.VolumeMounts)-1]
	})
	copiedWhole := all(onData, carried("disk", into("data", "")), laidOut("data:/data", "disk:/disk"), fillDone("disk-db-0"))
	runLayoutCases(t, template.CheckEdit, map[string]layoutCase{
		"the last template":           {given{onData, editedTo()}, "volume data mayStart: [Empty]"},
		"as meant":                    {given{onData, editedTo(), mayStartOn("data", empty)}, ""},
		"after its mount":             {given{onData, unmounted, editedTo()}, "volume data mayStart: [Empty]"},
		"for settings":                {given{onData, editedTo("settings:/data")}, "volume data mayStart: [Empty]"},
		"for its own claim":           {given{onData, editedTo("named:/db")}, ""},
		"one of two":                  {given{two, editedTo("wal:/srv/wal")}, "lose PVC data-db-0"},
		"that is meant":               {given{two, editedTo("wal:/srv/wal"), mayStartOn("data", empty)}, ""},
		"that nothing mounts":         {given{two, unmounted, editedTo("data:/srv/data")}, ""},
		"that never had a volume":     {given{two, unbound("wal-db-0"), editedTo("data:/srv/data")}, ""},
		"that a merge forgets":        {given{two, carried("all", into("data", "data")), editedTo("all:/klio")}, "volume wal mayStart: [Empty]"},
		"a rename that starts afresh": {given{onData, editedTo("disk:/db"), mayStartOn("disk", empty)}, ""},
		"a source that was copied":    {given{copiedWhole, editedTo("disk:/disk")}, ""},
		"but only in part":            {given{split, editedTo("wal:/wal")}, "volume data mayStart: [Empty]"},
		"a split that is taken back":  {given{split, editedTo("data:/data"), mayStartOn("data", stale)}, ""},
	})
}

func TestAMistypedSourceStartsNoPodEmpty(t *testing.T) {
	mistyped := all(onData, carried("wal", into("typo", "")), editedTo("data:/data", "wal:/wal"))
	meant := editFill(func(v *v1alpha1.Volume) { v.MayStart = []v1alpha1.VolumeState{v1alpha1.VolumeEmpty} })
	runLayoutCases(t, template.CheckEdit, map[string]layoutCase{
		"the edit is refused": {given{mistyped}, "Correct its `from`"},
		"unless it is meant":  {given{mistyped, meant}, ""},
	})
	runPolicyCases(t, map[string]policyCase{
		"a pending edit stalls":       {given{mistyped}, "", "UnknownVolume", "Correct its `from`"},
		"no pod is restarted into it": {given{mistyped, recreated}, "", "UnknownVolume", "Correct its `from`"},
		"but for one that may be":     {given{mistyped, meant, recreated}, "db-0-1 Replace", progressing, ""},
		"deleted sources are no typo": {given{merged, cleanUp}, "", satisfied, ""},
	})
	if prepared := decided(t, given{mistyped}).Prepared; prepared.Reason != v1alpha1.ReasonUnknownVolume {
		t.Errorf("Prepared says %+v", prepared)
	}
}

func TestASourceKeepsItsMarkUntilTheOtherClaimIsMarkedOrGone(t *testing.T) {
	deleting := editClaim("all-db-0", func(claim *corev1.PersistentVolumeClaim) { claim.DeletionTimestamp = &claim.CreationTimestamp })
	c := newCluster(t, merged, laidOut(apart...), deleting, annotationsMade)
	if c.claim("data-db-0").Annotations[v1alpha1.FilledAnnotation] != "all" {
		t.Error("neither claim is marked")
	}
	c.then(claimGone("all-db-0"), annotationsMade)
	if mark := c.claim("data-db-0").Annotations[v1alpha1.FilledAnnotation]; mark != "" {
		t.Errorf("the only claim is marked %q", mark)
	}
}

func TestWhichSetsMayBeMade(t *testing.T) {
	runLayoutCases(t, template.CheckStart, map[string]layoutCase{
		"the same one again":             {given{merged, remadeWith("all:/srv")}, ""},
		"after a split":                  {given{split, remadeWith("data:/data", "wal:/wal")}, ""},
		"a prepared upgrade":             {given{merge, placeholder("2Gi", online), remadeWith("all:/srv")}, ""},
		"an unprepared one":              {given{merge, remadeWith("all:/srv")}, "wait for the condition Prepared"},
		"that is meant to be empty":      {given{merge, editFill(func(v *v1alpha1.Volume) { v.MayStart = []v1alpha1.VolumeState{v1alpha1.VolumeEmpty} }), remadeWith("all:/srv")}, ""},
		"that starts no pod":             {given{merge, remadeWith("all:/srv"), scale(0)}, ""},
		"a first install":                {given{merge, cleanUp, remadeWith("all:/srv")}, ""},
		"with the filled claim deleted":  {given{merged, claimGone("all-db-0"), remadeWith("all:/srv")}, ""},
		"back before its fill":           {given{merge, placeholder("2Gi", online), remadeWith(apart...)}, ""},
		"back from one that came late":   {given{merge, laidOut("all:/srv"), remadeWith(apart...)}, ""},
		"back after its fill":            {given{merged, remadeWith(apart...)}, "newer data is in volume all"},
		"with no from any more":          {given{merged, override(), remadeWith(apart...)}, "newer data is in volume all"},
		"with the sources deleted":       {given{merged, cleanUp, remadeWith(apart...)}, "mayStart: [Empty]"},
		"the same, once it is back":      {given{wentBack, remadeWith(apart...)}, ""},
		"a second upgrade":               {given{wentBack, remadeWith("all:/srv")}, "old data of PVC all-db-0"},
		"after going back to empty ones": {given{merged, cleanUp, laidOut(apart...), annotationsMade, remadeWith("all:/srv")}, "old data of PVC all-db-0"},
		"a second split":                 {given{split, laidOut("data:/data"), annotationsMade, remadeWith("data:/data", "wal:/wal")}, "old data of PVC wal-db-0"},
		"a recreate ahead of its fill":   {given{merge, laidOut(apart...), editedTo("all:/srv")}, "empty volume"},
		"one that follows it":            {given{merge, laidOut(apart...), placeholder("2Gi", online), editedTo("all:/srv")}, ""},
	})
}

func TestASecondUpgradeIsPreparedAfresh(t *testing.T) {
	expectReport(t, *decided(t, given{wentBack}).Prepared, "DataLeftBehind", "Delete that PVC")
	expectReport(t, *decided(t, given{merged, fillBack}).Prepared, "DataLeftBehind", "PVC data-db-0")
	const fill = "db-0-1 Fill all=2Gi/online<data<wal"
	runPolicyCases(t, map[string]policyCase{
		"the old copy is left alone":     {given{wentBack}, "", satisfied, ""},
		"and holds up no restart":        {given{merged, mayStartOn("data", v1alpha1.VolumeStale), mayStartOn("wal", v1alpha1.VolumeStale), editedTo(apart...), recreated}, "db-0-1 Replace", progressing, ""},
		"once deleted, it is made again": {given{wentBack, claimGone("all-db-0")}, fill, progressing, ""},
		"whatever its sources say":       {given{merge, marked}, fill, progressing, ""},
		"also after the upgrade":         {given{merge, marked, placeholder("2Gi", online), templateAdded("all", online)}, fill, progressing, ""},
		"but not from abandoned sources": {given{merged, claimGone("all-db-0")}, "", progressing, ""},
	})
}

func TestAPodIsNotRestartedIntoARename(t *testing.T) {
	renamed := all(onData, editedTo("disk:/data"), recreated)
	runPolicyCases(t, map[string]policyCase{
		"that nothing vouches for": {given{renamed}, "", "DataLeftBehind", "lose PVC data-db-0"},
		"unless it is meant":       {given{renamed, mayStartOn("disk", v1alpha1.VolumeEmpty)}, "db-0-1 Replace", progressing, ""},
	})
}

func TestARevertDoesNotWaitForTheRolloutThatItTakesBack(t *testing.T) {
	pending := editPod("db-0", func(pod *corev1.Pod) { pod.Spec.NodeName, pod.Status = "", corev1.PodStatus{Phase: corev1.PodPending} })
	stuck := all(onData, editedTo("data:/data", "logs:/logs"), recreated, podReplaced("db-0"), pending, unbound("logs-db-0"))
	reverted := all(stuck, editedTo("data:/data"), after(time.Minute))
	if next := decided(t, given{reverted}); len(next.Recreate) == 0 {
		t.Errorf("the revert waits: %+v", next.Templates)
	}
	if next := decided(t, given{stuck, editedTo("data:/data", "logs:/logs", "more:/more"), after(time.Minute)}); len(next.Recreate) > 0 {
		t.Error("another edit does not wait")
	}
	if next := decided(t, given{onePod, laidOut(apart...), pending, editedTo("data:/srv/data"), after(time.Minute)}); len(next.Recreate) > 0 {
		t.Error("a removal does not wait for a pod that is unscheduled for another reason")
	}
	runPolicyCases(t, map[string]policyCase{"and its pod is replaced": {given{reverted, recreated}, "db-0-1 Replace", progressing, ""}})
}

func TestArgoCDPrunesNeitherEndOfAFill(t *testing.T) {
	track := editSet(func(set *statefulset.Set) {
		for _, claim := range set.Claims {
			claim.Labels = map[string]string{argocd.TrackingLabel: "shop"}
		}
	})
	const options = "argocd.argoproj.io/sync-options"
	c := newCluster(t, merge, planned, placeholder("2Gi", online), copied(v1alpha1.CopyStatus{CaughtUp: true}), claimGone("data-db-1", "data-db-2"),
		track, annotated("data-db-0", options, "Delete=false"))
	expectReport(t, *plan.For(c.policyState()).Prepared, progressing, "Do not upgrade")

	c.then(annotationsMade)

	expectReport(t, *plan.For(c.policyState()).Prepared, "Prepared", "safe")
	for _, claim := range c.db().Claims {
		if pruned := argocd.Pruned(nil, []corev1.PersistentVolumeClaim{*claim}); len(pruned) > 0 {
			t.Errorf("Argo CD would prune %v", pruned)
		}
	}
	if got := c.claim("data-db-0").Annotations[options]; got != "Delete=false,Prune=false" {
		t.Errorf("the claim's own options have become %q", got)
	}
}
