//go:build bench

// Package scale measures the manager among thousands of objects, on a real API server with simulated kubelets and storage.
package scale

import (
	"flag"
	"slices"
	"testing"
	"time"

	"stowage.dev/stowage/test/must"
)

var (
	sets       = flag.Int("sets", 1000, "targeted StatefulSets; every other count follows from this")
	namespaces = flag.Int("namespaces", 10, "namespaces that the objects are spread over")
	program    = flag.String("manager", "../../bin/stowage", "the program to measure")
	profiles   = flag.String("profiles", "", "a folder for the manager's profiles; taking them disturbs the figures")
)

// fleet is a cluster with its simulated parts, and the sets that policies target.
type fleet struct {
	*cluster
	maker     *maker
	simulator *simulator
	kubelets  *kubelets
	sets      int
	// suffix follows a set's name in that of its policy.
	suffix string
}

// BenchmarkScale is one sequence, as making the objects takes longer than most measurements.
func BenchmarkScale(b *testing.B) {
	if *sets < 10 || *namespaces < 1 {
		b.Fatal("There must be at least 10 sets and one namespace.")
	}
	f := &fleet{cluster: startCluster(b)}
	f.maker, f.simulator = f.newMaker(), f.startSimulator()
	f.kubelets = f.startKubelets(f.simulator, nodesFor(*sets))
	b.ReportMetric(0, "ns/op")

	f.measureWork()
	f.measureRest()
	few := f.growByScript(*sets/10, "4Gi")
	f.report(f.growByScript(*sets, "5Gi")/few, "times/script")
}

// measureWork has one manager do everything, so that its peak of memory covers all of it.
func (f *fleet) measureWork() {
	manager := f.startManager(append(f.kubelets.flags, "--recreate-quiet-period=1s")...)
	defer manager.stop()
	f.newWrites(quiet)
	manager.reportMemory("idle")

	f.extend(manager, *sets/10)
	few := f.grow(manager, "2Gi")
	f.extend(manager, *sets)
	f.report(f.grow(manager, "3Gi")/few, "times/grow")
	f.measureWebhooks(manager)
	f.recreate(manager, *sets/10)
}

// measureRest hurries the statistics, so that a settled manager goes through in seconds what would take it an hour.
func (f *fleet) measureRest() {
	f.kubelets.period.Store(int64(time.Second))
	manager, alone := f.restart("restarted")

	f.newWrites(quiet)
	finish, before := manager.profile("settled"), manager.effort()
	f.kubelets.awaitRounds(manager, 36) // More than a claim's history holds.
	made := f.newWrites(0)
	after := manager.effort()
	passes := f.report(after.policyPasses-before.policyPasses, "passes/settled")
	f.report((after.cpuSeconds-before.cpuSeconds)*1000/passes, "cpu-ms-each/settled")
	f.report((after.allocatedBytes-before.allocatedBytes)/1024/passes, "KiB-allocated-each/settled")
	f.report(float64(made.leases), "lease-renewals/settled")
	if f.report(float64(made.total()), "writes/settled") > 0 {
		f.Errorf("A settled manager wrote: %s", made)
	}
	manager.reportMemory("settled")
	finish()
	manager.stop()

	f.each(0, 10**sets, f.maker.addUnrelated)
	manager, among := f.restart("with-unrelated")
	f.report(100*(among/alone-1), "%/unrelated")
	manager.stop()

	f.each(0, *sets/2, f.maker.addUntargeted)
	manager, beside := f.restart("with-untargeted")
	f.report(100*(beside/among-1), "%/untargeted")
	manager.stop()
}

// restart returns a new manager, and its peak of memory after it has filled its caches and done a fixed amount of work.
func (f *fleet) restart(name string) (*process, float64) {
	manager := f.startManager(slices.Concat(f.kubelets.flags, []string{"--usage-interval=1s"})...)
	for range 4 {
		f.kubelets.awaitRounds(manager, 1)
		_, err := manager.scrape()
		must.Succeed(f, err)
	}
	return manager, manager.reportMemory(name)
}

// report also logs the figure, so that a long run shows how far it is.
func (c *cluster) report(figure float64, unit string) float64 {
	c.Helper()
	c.Logf("%s %10.2f %s", time.Now().Format(time.TimeOnly), figure, unit)
	c.ReportMetric(figure, unit)
	return figure
}
