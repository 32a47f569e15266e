package plan_test

import (
	"slices"
	"testing"

	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
)

func TestOnlyANameThatAStatefulSetMakesHasAnOrdinal(t *testing.T) {
	if stem, ordinal, ok := model.SplitNumber("data-db-2-10"); stem != "data-db-2" || ordinal != 10 || !ok {
		t.Errorf("data-db-2-10 splits into %q, %d, %t", stem, ordinal, ok)
	}
	for _, name := range []string{"", "db", "db-", "-1", "db-01", "db-+1", "db-1a", "db-99999999999999999999"} {
		if stem, ordinal, ok := model.SplitNumber(name); ok {
			t.Errorf("%q splits into %q and %d", name, stem, ordinal)
		}
	}
}

func TestOrigins(t *testing.T) {
	for claim, want := range map[string][]statefulset.Origin{
		"data-db-0":    {{Volume: "data", StatefulSet: "db"}},
		"be-data-sr-3": {{Volume: "be", StatefulSet: "data-sr"}, {Volume: "be-data", StatefulSet: "sr"}},
		"db-0":         nil,
		"data-db":      nil,
	} {
		if got := statefulset.Origins(claim); !slices.Equal(got, want) {
			t.Errorf("%s comes from %v, want %v", claim, got, want)
		}
	}
}
