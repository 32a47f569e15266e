package server

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"stowage.dev/stowage/test/must"
)

// anySlots are few and close together, so that ranges often touch and overlap.
func anySlots(t *rapid.T, name string) (Slots, []int) {
	list := rapid.SliceOfDistinct(rapid.IntRange(SlotCount-40, SlotCount-1), rapid.ID).Draw(t, name)
	slices.Sort(list)
	var slots Slots
	for _, slot := range list {
		slots = slots.With(slot)
	}
	return slots, list
}

func wantSlots(t *rapid.T, slots Slots, list []int) {
	if !slices.Equal(slices.Collect(slots.All()), list) || slots.Count() != len(list) {
		t.Fatalf("Got %v, which counts %d, want %v.", slots, slots.Count(), list)
	}
	for i, r := range slots {
		if r.Last < r.First || (i > 0 && r.First <= slots[i-1].Last+1) {
			t.Fatalf("%v has ranges that are empty or touch.", slots)
		}
	}
}

func TestSlotsBehaveAsASortedList(t *testing.T) {
	if os.Getenv("RAPID_SEED") == "" {
		must.Succeed(t, flag.Set("rapid.seed", "1"))
	}
	rapid.Check(t, func(t *rapid.T) {
		slots, list := anySlots(t, "slots")
		count := rapid.IntRange(-1, len(list)+1).Draw(t, "count")
		low, high := slots.Split(count)
		at := min(max(count, 0), len(list))
		wantSlots(t, low, list[:at])
		wantSlots(t, high, list[at:])
		wantSlots(t, slots, list)

		others, otherList := anySlots(t, "others")
		shared := slices.ContainsFunc(list, func(slot int) bool { return slices.Contains(otherList, slot) })
		if slots.Overlaps(others) != shared || low.Overlaps(high) {
			t.Fatalf("Overlaps is wrong about %v and %v, or about the halves %v and %v.", slots, others, low, high)
		}

		wantSlots(t, slots.Common(others), slices.DeleteFunc(slices.Clone(list), func(slot int) bool { return !slices.Contains(otherList, slot) }))

		line := ownLine
		for pair := range slices.Chunk(slots.arguments(), 2) {
			line += fmt.Sprintf(" %s-%s", pair[0], pair[1])
		}
		view, err := ParseView(line)
		if err != nil {
			t.Fatal(err)
		}
		wantSlots(t, view.Me().Slots, list)
	})
}
