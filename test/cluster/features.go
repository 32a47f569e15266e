package cluster

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"stowage.dev/stowage/test/must"
)

// Feature is something that older releases of Kubernetes lack by default.
type Feature struct{ name, since string }

// The features that tests depend on, beyond what the chart requires.
var (
	ControlledClaims  = Feature{"StatefulSet as the controller of its claims", "1.31"}
	ExpansionRecovery = Feature{"recovery from a failed expansion", "1.32"}
	AttributesClasses = Feature{"attributes classes", "1.34"}
)

// Has reports whether the cluster has a feature.
func Has(t testing.TB, feature Feature) bool {
	t.Helper()
	server, err := clientset.Discovery().ServerVersion()
	must.Succeed(t, err)
	return version.MustParseGeneric(server.GitVersion).AtLeast(version.MustParseGeneric(feature.since))
}

// Needs skips a test on a cluster that lacks a feature, and says so.
func Needs(t testing.TB, feature Feature) {
	t.Helper()
	if !Has(t, feature) {
		t.Skipf("Kubernetes has no %s before %s", feature.name, feature.since)
	}
}
