package plan_test

import (
	"strings"
	"testing"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/target/statefulset"
	"stowage.dev/stowage/internal/volume/template"
	"stowage.dev/stowage/internal/volume/template/pending"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

const isDefault = "storageclass.kubernetes.io/is-default-class"

func TestTheDefaultClassIsThatOfKubernetes(t *testing.T) {
	class := func(name string, age time.Duration, key, value string) storagev1.StorageClass {
		return storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{
			Name: name, CreationTimestamp: metav1.NewTime(time.Unix(1e6, 0).Add(-age)), Annotations: map[string]string{key: value},
		}}
	}
	for want, all := range map[string][]storagev1.StorageClass{
		"":       {class("a", 0, isDefault, "false")},
		"newest": {class("a", time.Hour, isDefault, "true"), class("newest", time.Minute, isDefault, "true"), class("b", 0, "other", "true")},
		"first":  {class("second", 0, isDefault, "true"), class("first", 0, "storageclass.beta.kubernetes.io/is-default-class", "true")},
	} {
		if got := (model.Classes{All: all}).Default(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func defaultClass(name string) edit {
	return func(c *cluster) {
		for i := range c.classes {
			metav1.SetMetaDataAnnotation(&c.classes[i].ObjectMeta, isDefault, "false")
		}
		c.class(name).Annotations[isDefault] = "true"
	}
}

func claimsHave(class string) edit {
	return editSet(func(s *statefulset.Set) {
		for _, claim := range s.Claims {
			claim.Spec.StorageClassName = &class
		}
	})
}

// naming edits the template's class through the webhook.
func naming(class *string) edit {
	return func(c *cluster) {
		set := c.db()
		sent := set.DeepCopy()
		claimTemplate := &sent.Spec.VolumeClaimTemplates[0].Spec
		claimTemplate.StorageClassName, claimTemplate.Resources.Requests = class, kube.Sized("1Gi")
		edits, err := pending.Record(set.StatefulSet, sent)
		must.Do(err)
		template.FormerClassesAfter(*set, c.planClasses(), edits).WriteTo(sent)
		set.StatefulSet = sent
	}
}

func TestClaimsOfATemplateThatNamesNoClass(t *testing.T) {
	const standard, fast, other = "online", "offline", "fixed"
	stores := func(class *string) edit {
		return editSet(func(s *statefulset.Set) { s.Spec.VolumeClaimTemplates[0].Spec.StorageClassName = class })
	}
	recreated := editSet(func(s *statefulset.Set) { must.Do(pending.CarryOut(s.StatefulSet)) })
	moved := all(naming(new(fast)), claimsHave(fast))
	for name, c := range map[string]struct {
		given         given
		movesTo, says string
		forgets       bool
	}{
		"a rollback of a move":              {given: given{moved, naming(nil)}, movesTo: standard},
		"after the set was recreated":       {given: given{moved, recreated, naming(nil)}, movesTo: standard},
		"of two moves":                      {given: given{moved, naming(new(other)), claimsHave(other), naming(nil)}, movesTo: standard},
		"the default changes on the way":    {given: given{moved, naming(nil), defaultClass(other)}, movesTo: standard},
		"moves are no longer allowed":       {given: given{moved, naming(nil), allow(v1alpha1.AllowRestart)}, says: "spec.allow to Move"},
		"they are back":                     {given: given{moved, naming(nil), claimsHave(standard)}, forgets: true},
		"they never left":                   {given: given{naming(new(fast)), naming(nil)}, forgets: true},
		"the policy keeps them":             {given: given{moved, naming(nil), override(v1alpha1.Volume{Name: "data", StorageClassName: new(fast)})}, forgets: true},
		"the class is still named":          {given: given{moved}},
		"their class has become default":    {given: given{moved, defaultClass(fast), naming(nil)}},
		"a third class has":                 {given: given{moved, defaultClass(other), naming(nil)}, says: `keep "offline", though the default is "fixed"`},
		"only the cluster's default change": {given: given{defaultClass(fast)}, says: `keep "online"`},
		"an earlier release moved them":     {given: given{claimsHave(fast)}, says: `keep "offline"`},
		"they never had the default":        {given: given{stores(new(fast)), claimsHave(fast), naming(nil)}, says: "set its storageClassName"},
		"the record is unreadable": {given: given{claimsHave(fast), editSet(func(s *statefulset.Set) {
			s.Annotations = map[string]string{v1alpha1.FormerClassesAnnotation: `{"data":"online","wal":1}`}
		})}, says: `keep "offline"`},
	} {
		t.Run(name, func(t *testing.T) {
			next := decided(t, append(given{allow(v1alpha1.AllowMove), defaultClass(standard), stores(nil)}, c.given...))
			var movesTo string
			if len(next.Create) > 0 {
				movesTo = next.Create[0].Spec.Moves[0].StorageClassName
			}
			said := next.Report.Message
			if movesTo != c.movesTo || !strings.Contains(said, c.says) || (c.says == "" && strings.Contains(said, "declares no StorageClass")) {
				t.Errorf("moves to %q and says %q, want %q and %q", movesTo, said, c.movesTo, c.says)
			}
			if forgets := len(next.FormerClasses) > 0; forgets != c.forgets {
				t.Errorf("forgets the former class: %t", forgets)
			}
		})
	}
}
