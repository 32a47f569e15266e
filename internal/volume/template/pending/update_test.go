package pending_test

import (
	"encoding/json"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/volume/template/pending"
)

// The StarRocks operator follows each patch with an update of what it reads, to note the manifest in an annotation.
func TestAnOwnersNoteOfItsManifestWithdrawsNoFirstTemplate(t *testing.T) {
	const owner = "starrocks"
	without, with := manifest(scratch("data")), manifest(has("data"), placeholder("data"))
	noting := func(manifest *appsv1.StatefulSet) change {
		text, err := json.Marshal(manifest)
		if err != nil {
			t.Fatal(err)
		}
		return func(set *appsv1.StatefulSet) {
			metav1.SetMetaDataAnnotation(&set.ObjectMeta, "last-applied", string(text))
		}
	}
	edit := edited(owner, noting(with))(t, applied(owner, setOf(), with)(t, without))
	expectFulfilled(t, edit, changed(with, noting(with)))

	for name, revert := range map[string]write{
		"its patch, before the note":  applied(owner, with, without),
		"a patch with the note in it": applied(owner, with, changed(without, noting(without))),
	} {
		if added, _ := pending.Reshape(revert(t, edit)); len(added) > 0 {
			t.Errorf("%s withdraws nothing", name)
		}
	}
}
