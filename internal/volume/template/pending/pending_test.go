package pending_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/template/pending"
)

// version1 is stored in users' clusters. Never edit it: every later release has to read it.
const version1 = `{"version":1,"templates":[{"spelling":"335544320","metadata":{"name":"data","labels":{"tier":"db"}},` +
	`"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"2Gi"}},"storageClassName":"fast","volumeMode":"Filesystem"}}]}`

func askedInVersion1() template {
	return data("2Gi", class("fast"), func(t *template) {
		t.Labels, t.Spec.VolumeMode = map[string]string{"tier": "db"}, new(corev1.PersistentVolumeFilesystem)
	})
}

func TestVersion1IsRead(t *testing.T) {
	set := annotated(setOf(data("335544320"), volume("wal", "1Gi")), version1)
	expectAsked(t, set, true, askedInVersion1(), volume("wal", "1Gi"))
	if got := sizes(set.Spec.VolumeClaimTemplates); got != "335544320 1Gi" {
		t.Errorf("reading changed the set's own templates to %s", got)
	}
}

// Other text for the same pending edit would show as drift in GitOps tools after an upgrade.
func TestVersion1IsWritten(t *testing.T) {
	set, _ := apply(t, setOf(data("320Mi")), askedInVersion1())
	if got := set.Annotations[v1alpha1.PendingEditAnnotation]; got != version1 {
		t.Errorf("wrote\n%s\nwant\n%s", got, version1)
	}
}

func TestAPendingEditLapses(t *testing.T) {
	for name, stored := range map[string]template{
		"the original spelling is back": data("320Mi"),
		"the set was made again":        data("5Gi"),
		"its template is gone":          volume("wal", "335544320"),
	} {
		t.Run(name, func(t *testing.T) {
			expectAsked(t, annotated(setOf(stored), version1), false, stored)
		})
	}
}

func TestAnUnusableAnnotationIsRefused(t *testing.T) {
	edited := func(old, text string) string { return strings.Replace(version1, old, text, 1) }
	size := func(text string) string { return edited(`"2Gi"`, text) }
	for name, c := range map[string]struct{ text, says string }{
		"empty":              {"", "JSON"},
		"cut short":          {version1[:40], "JSON"},
		"no version":         {"{}", "version 0"},
		"a later version":    {edited(`"version":1`, `"version":3`), "version 3"},
		"an unreadable size": {size(`"lots"`), "quantities must match"},
		"a negative size":    {size(`"-1Gi"`), "from 1Mi to 1Ei"},
		"no size":            {size(`null`), "from 1Mi to 1Ei"},
		"too large a size":   {size(`"1e30"`), "from 1Mi to 1Ei"},
		"read-only access":   {edited("ReadWriteOnce", "ReadOnlyMany"), "accessModes"},
		// Parsing or comparing these exactly would not end, so a failure here shows as the test binary's timeout.
		"a huge exponent":                   {size(`"1e999999999"`), "1e999999999"},
		"a tiny exponent":                   {size(`"1e-999999999"`), "1e-999999999"},
		"a bare number":                     {size(`1E-999999999`), "1E-999999999"},
		"padded with spaces":                {size(`" 1e-999999999 "`), "1e-999999999"},
		"too exact for an int64":            {size(`"1.0000000000000000001e+999999999"`), "e+999999999"},
		"hidden by a repeated key":          {size(`"1e-999999999","storage":"2Gi"`), "1e-999999999"},
		"under another resource":            {size(`"2Gi","cpu":"1e-999999999"`), "1e-999999999"},
		"as a limit":                        {edited(`"requests"`, `"LIMITS":{"storage":"1e-999999999"},"requests"`), "1e-999999999"},
		"in a pending edit that has lapsed": {strings.Replace(size(`"1e-999999999"`), "335544320", "1Gi", 1), "1e-999999999"},
		"a flood of digits":                 {size(fmt.Sprintf(`"1%0250000d"`, 0)), "10000"},
	} {
		t.Run(name, func(t *testing.T) {
			_, isPending, err := pending.Templates(annotated(setOf(data("335544320")), c.text))
			if err == nil || isPending || !strings.Contains(err.Error(), c.says) || len(err.Error()) > 300 {
				t.Errorf("pending = %t, error = %.400v; want a short error that says %q", isPending, err, c.says)
			}
		})
	}
}
