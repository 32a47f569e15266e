package pending_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"pgregory.net/rapid"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
)

func TestAnEditRespellsTheStoredSize(t *testing.T) {
	for size, want := range map[string]string{
		"320Mi":        "335544320",
		"1Gi":          "1073741824",
		"1024Mi":       "1073741824",
		"1.5Gi":        "1610612736",
		"125Mi":        "131072k",
		"1Ei":          "1152921504606846976",
		"1G":           "1e9",
		"1000000000":   "1e9",
		"1e9":          "1G",
		"1.5G":         "1500e6",
		"1073741824":   "1073741824e0",
		"1073741825":   "1073741825e0",
		"1073741825e0": "1073741825",
	} {
		t.Run(size, func(t *testing.T) {
			set, _ := apply(t, setOf(data(size)), data("7Ti"))
			if got := sizes(set.Spec.VolumeClaimTemplates); got != want {
				t.Errorf("stored as %s, want %s", got, want)
			}
			expectAsked(t, set, true, data("7Ti"))
		})
	}
}

func TestUpdatesInTurn(t *testing.T) {
	type update = []template
	const respelled = "1073741824"
	gold := func(t *template) { t.Spec.VolumeAttributesClassName = new("gold") }
	wal := func(size string) template { return volume("wal", size) }
	for name, c := range map[string]struct {
		// updates follow a set with data of 1Gi and wal of 1G.
		updates []update
		want    update
		stored  string
		// edits are those of the last update.
		edits   []string
		settled bool
	}{
		"a larger size leaves the other template as it is": {
			updates: []update{{data("2Gi"), wal("1G")}},
			want:    update{data("2Gi"), wal("1G")}, stored: respelled + " 1G", edits: []string{"data 1Gi>2Gi"},
		},
		"a lower size is accepted, so that a rollback works": {
			updates: []update{{data("512Mi"), wal("1G")}},
			want:    update{data("512Mi"), wal("1G")}, stored: respelled + " 1G", edits: []string{"data 1Gi>512Mi"},
		},
		"the least and the greatest size": {
			updates: []update{{data("1Mi"), wal("1Ei")}},
			want:    update{data("1Mi"), wal("1Ei")}, stored: respelled + " 1e9", edits: []string{"data 1Gi>1Mi", "wal 1G>1Ei"},
		},
		"another class": {
			updates: []update{{data("1Gi", class("fast")), wal("1G")}},
			want:    update{data("1Gi", class("fast")), wal("1G")}, stored: respelled + " 1G", edits: []string{"data 1Gi>1Gi"},
		},
		"another attributes class": {
			updates: []update{{data("1Gi", gold), wal("1G")}},
			want:    update{data("1Gi", gold), wal("1G")}, stored: respelled + " 1G", edits: []string{"data 1Gi>1Gi"},
		},
		"an equal size in other words is no pending edit": {
			updates: []update{{data("1024Mi"), wal("1e9")}},
			want:    update{data("1Gi"), wal("1G")}, stored: "1Gi 1e9", settled: true,
		},
		"another order is no pending edit": {
			updates: []update{{wal("1G"), data("1Gi")}},
			want:    update{data("1Gi"), wal("1G")}, stored: "1Gi 1G", settled: true,
		},
		"a second edit keeps the spelling, or a revert would not show": {
			updates: []update{{data("1Gi"), wal("2G")}, {data("1Gi"), wal("3G")}},
			want:    update{data("1Gi"), wal("3G")}, stored: "1Gi 1e9", edits: []string{"wal 2G>3G"},
		},
		"the same manifest again is no edit": {
			updates: []update{{data("2Gi"), wal("1G")}, {data("2Gi"), wal("1G")}},
			want:    update{data("2Gi"), wal("1G")}, stored: respelled + " 1G",
		},
		"a revert cancels the pending edit": {
			updates: []update{{data("200Gi"), wal("1G")}, {data("1Gi"), wal("1G")}},
			want:    update{data("1Gi"), wal("1G")}, stored: "1Gi 1G", edits: []string{"data 200Gi>1Gi"}, settled: true,
		},
		"a revert of one template keeps the other's pending edit": {
			updates: []update{{data("2Gi"), wal("2G")}, {data("1Gi"), wal("2G")}},
			want:    update{data("1Gi"), wal("2G")}, stored: "1Gi 1e9", edits: []string{"data 2Gi>1Gi"},
		},
		"a template sent back as it was read keeps its pending edit": {
			updates: []update{{data("2Gi", class("fast")), wal("1G")}, {data(respelled), wal("2G")}},
			want:    update{data("2Gi", class("fast")), wal("2G")}, stored: respelled + " 1e9", edits: []string{"wal 1G>2G"},
		},
		"a patch of the class keeps the requested size": {
			updates: []update{{data("2Gi"), wal("1G")}, {data(respelled, class("fast")), wal("1G")}},
			want:    update{data("2Gi", class("fast")), wal("1G")}, stored: respelled + " 1G", edits: []string{"data 2Gi>2Gi"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			set := setOf(data("1Gi"), wal("1G"))
			var edits []pending.Edit
			for _, templates := range c.updates {
				set, edits = apply(t, set, templates...)
			}
			expectAsked(t, set, !c.settled, c.want...)
			if got := sizes(set.Spec.VolumeClaimTemplates); got != c.stored {
				t.Errorf("stored as %s, want %s", got, c.stored)
			}
			if _, has := set.Annotations[v1alpha1.PendingEditAnnotation]; has == c.settled {
				t.Errorf("has the annotation: %t, want %t", has, !c.settled)
			}
			var got []string
			for _, edit := range edits {
				got = append(got, fmt.Sprintf("%s %s>%s", edit.After.Name, sizes(update{edit.Before}), sizes(update{edit.After})))
			}
			if !slices.Equal(got, c.edits) {
				t.Errorf("edits = %q, want %q", got, c.edits)
			}
		})
	}
}

func TestTheRestOfAnUpdateGoesThrough(t *testing.T) {
	stored, updated := setOf(data("1Gi")), setOf(data("2Gi"))
	updated.Spec.Replicas, updated.Annotations = new(int32(5)), map[string]string{"team": "storage"}
	if _, err := pending.Record(stored, updated); err != nil {
		t.Fatal(err)
	}
	if *updated.Spec.Replicas != 5 || updated.Annotations["team"] != "storage" {
		t.Errorf("replicas = %d, annotations = %v", *updated.Spec.Replicas, updated.Annotations)
	}
}

func TestAnEditReplacesAnUnreadablePendingEdit(t *testing.T) {
	set, _ := apply(t, annotated(setOf(data("1Gi")), "{"), data("2Gi"))
	expectAsked(t, set, true, data("2Gi"))
}

func TestAPendingEditCancelledBehindTheWebhooksBackStaysCancelled(t *testing.T) {
	set, _ := apply(t, setOf(data("1Gi"), volume("wal", "1Gi")), data("200Gi"), volume("wal", "1Gi"))
	set = withTemplates(set, data("1Gi"), volume("wal", "1Gi"))
	set, _ = apply(t, set, data("1Gi"), volume("wal", "2Gi"))
	expectAsked(t, set, true, data("1Gi"), volume("wal", "2Gi"))
}

func TestRefusals(t *testing.T) {
	type update = []template
	for name, c := range map[string]struct {
		stored, sent update
		says         string
	}{
		"two have one name": {stored: update{data("1Gi"), data("1Gi")}, sent: update{data("2Gi"), data("1Gi")}, says: "same name"},
		"no size":           {sent: update{data("")}, says: "from 1Mi to 1Ei"},
		"zero":              {sent: update{data("0")}, says: "from 1Mi to 1Ei"},
		"a negative size":   {sent: update{data("-2Gi")}, says: "-2Gi"},
		"a forgotten unit":  {sent: update{data("20")}, says: "such as 20Gi"},
		"m for M":           {sent: update{data("500m")}, says: "500m"},
		"a byte below 1Mi":  {sent: update{data("1048575")}, says: "from 1Mi to 1Ei"},
		"above 1Ei":         {sent: update{data("2Ei")}, says: "from 1Mi to 1Ei"},
		// Comparing any of these with another quantity would not end.
		"an absurd size":         {sent: update{data("1e999999999")}, says: "1e999999999"},
		"an absurd limit":        {stored: update{data("1Gi", limit("1Ti"))}, sent: update{data("1Gi", limit("1e999999999"))}, says: "1e999999999"},
		"an absurd stored limit": {stored: update{data("1Gi", limit("1e999999999"))}, sent: update{data("1Gi", limit("1Ti"))}, says: "1e999999999"},
		"other access modes": {
			sent: update{data("2Gi", func(t *template) { t.Spec.AccessModes[0] = corev1.ReadOnlyMany })}, says: "accessModes",
		},
		"another volume mode": {
			sent: update{data("2Gi", func(t *template) { t.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) })}, says: "volumeMode",
		},
		"a stored size with one spelling": {
			stored: update{data("1000000000000000001")}, sent: update{data("1Ei")}, says: "spec.volumes",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.stored == nil {
				c.stored = update{data("1Gi")}
			}
			updated := setOf(c.sent...)
			_, err := pending.Record(setOf(c.stored...), updated)
			if err == nil || !strings.Contains(err.Error(), c.says) {
				t.Fatalf("error = %v, want one that says %q", err, c.says)
			}
			if strings.Contains(err.Error(), "is immutable") {
				t.Errorf("Flux deletes a StatefulSet on these words: %v", err)
			}
			if len(updated.Annotations) > 0 {
				t.Errorf("a refused update got the annotations %v", updated.Annotations)
			}
		})
	}
}

// anySize is between 1Mi and 1Ei, in any way that people and tools write one.
func anySize() *rapid.Generator[string] {
	return rapid.OneOf(
		rapid.StringMatching(`[1-9][0-9]{0,3}(\.[0-9]{1,3})?(Mi|Gi|Ti|G|T|e7|e9|E10|e\+12)`),
		rapid.StringMatching(`[1-9][0-9]{4,8}(Ki|k|e3)`),
		rapid.StringMatching(`\+?[1-9][0-9]{7,16}(e0)?`),
	)
}

func TestAnyRunOfEditsCanBeReadBackAndReverted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		original := data(anySize().Draw(t, "stored"))
		set := setOf(original)
		for range rapid.IntRange(1, 4).Draw(t, "edits") {
			asked := data(anySize().Draw(t, "requested"), class(rapid.SampledFrom([]string{"fast", "slow"}).Draw(t, "class")))
			if equality.Semantic.DeepEqual(asked.Spec.Resources, original.Spec.Resources) {
				asked = data("1Ei") // An equal size may be the stored spelling, which stands for the earlier pending edit.
			}
			dryRun, _ := apply(t, set, asked)
			set, _ = apply(t, set, asked)
			expectAsked(t, set, true, asked)

			again, edits := apply(t, set, asked)
			if !equality.Semantic.DeepEqual(dryRun, set) || !equality.Semantic.DeepEqual(again, set) || len(edits) > 0 {
				t.Fatalf("one manifest gave several results:\n%v\n%v\n%v", dryRun.Annotations, set.Annotations, again.Annotations)
			}
			echoed, _ := apply(t, set, set.Spec.VolumeClaimTemplates...)
			expectAsked(t, echoed, true, asked)
		}
		reverted, _ := apply(t, set, original)
		expectAsked(t, reverted, false, original)
		withWebhookDown := overTheWire(t, withTemplates(set, original))
		expectAsked(t, withWebhookDown, false, original)
	})
}
