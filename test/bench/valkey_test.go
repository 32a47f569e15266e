//go:build bench

package bench

import (
	"errors"
	"slices"
	"testing"
	"time"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// valkeyRounds is fewer than rounds, as each takes minutes.
const valkeyRounds = 3

// contender runs a cluster of 3 shards with a replica each. Each operation returns once the pods are Ready and all
// servers agree on the result.
type contender interface {
	endpoint() cluster.Endpoint
	create()
	grow()
	scaleOut()
	scaleIn()
	roll()
	deletePods()
	losePrimary()
}

type operation struct {
	name string
	run  func(contender)
	// Writes may fail during an outage, and a crash may lose some.
	outage, crash bool
}

var operations = []operation{
	{name: "grow", run: contender.grow},
	{name: "3-to-4", run: contender.scaleOut},
	{name: "4-to-3", run: contender.scaleIn},
	{name: "roll", run: contender.roll},
	{name: "all-pods-deleted", run: contender.deletePods, outage: true},
	{name: "claim-lost", run: contender.losePrimary, outage: true, crash: true},
}

// BenchmarkValkeyOperations times each operation for Stowage and for a script in turn, and then reads the operator's
// resident memory.
func BenchmarkValkeyOperations(b *testing.B) {
	cluster.WithoutOperator(b, func() {}) // Earlier benchmarks must not count towards the memory.
	ours, floor := &operated{cluster.NewNamespace(b).Valkey("db")}, &scripted{Namespace: cluster.NewNamespace(b)}
	turns := []contender{ours, floor}
	seconds := map[contender]map[string][]float64{ours: {}, floor: {}}
	var memory []float64
	for range valkeyRounds {
		for _, c := range turns {
			seconds[c]["create"] = append(seconds[c]["create"], timed(c.create))
			c.endpoint().Fill(b, 30000, 100)
		}
		floor.manage()
		for _, op := range operations {
			for _, c := range turns {
				took, writes := underWrites(b, c, op)
				seconds[c][op.name] = append(seconds[c][op.name], took)
				if c == ours && !op.outage && len(writes.Errors) > 0 {
					b.Errorf("writes failed during %s:\n%v", op.name, errors.Join(writes.Errors...))
				}
			}
		}
		memory = append(memory, residentMiB(b))
		empty(ours.Namespace)
		empty(floor.Namespace)
		slices.Reverse(turns)
	}
	for _, op := range append([]operation{{name: "create"}}, operations...) {
		// A result of its own, as a benchmark's log is cut after ten lines.
		b.Run(op.name, func(b *testing.B) {
			b.ReportMetric(report(b, "s/stowage", seconds[ours][op.name])/report(b, "s/floor", seconds[floor][op.name]), "times-floor")
		})
	}
	b.Run("memory", func(b *testing.B) { report(b, "MiB", memory) })
}

func timed(do func()) float64 {
	time.Sleep(2 * time.Second) // What the last turn set off comes to an end.
	began := time.Now()
	do()
	return time.Since(began).Seconds()
}

func underWrites(b *testing.B, c contender, op operation) (float64, cluster.Writes) {
	b.Helper()
	writer := cluster.StartWriter(b, c.endpoint(), cluster.LightLoad)
	took := timed(func() { op.run(c) })
	writes := writer.Stop()
	if lost := c.endpoint().Missing(b, writes.Acknowledged); len(lost) > 0 && !op.crash {
		b.Errorf("%T lost %d of %d writes during %s", c, len(lost), len(writes.Acknowledged), op.name)
	}
	return took, writes
}

func empty(n *cluster.Namespace) {
	for _, kinds := range []string{"valkeyclusters", "volumepolicies,statefulsets,services,persistentvolumeclaims"} {
		cluster.Run(n.T, "kubectl", "-n", n.Name, "delete", kinds, "--all", "--cascade=foreground")
	}
}

// operated is the contender that Stowage runs.
type operated struct{ *cluster.Valkey }

func threeShards(server v1alpha1.ValkeyServer) v1alpha1.ValkeyClusterSpec {
	return v1alpha1.ValkeyClusterSpec{Shards: 3, Replicas: new(int32(1)), ValkeyServer: server}
}

func (o *operated) endpoint() cluster.Endpoint { return o.Endpoint() }

func (o *operated) settle() { cluster.Promptly(o.T, o.CheckHealthy) }

func (o *operated) apply(edit func(*v1alpha1.ValkeyClusterSpec)) {
	o.Edit(edit)
	o.settle()
}

func (o *operated) create() {
	o.Declare(threeShards(v1alpha1.ValkeyServer{Storage: cluster.Disk(sizeAt(0), "online")}))
	o.settle()
}

func (o *operated) grow() {
	o.Undisturbed(func() {
		o.apply(func(spec *v1alpha1.ValkeyClusterSpec) { spec.Storage = cluster.Disk(sizeAt(1), "online") })
	})
	for _, pod := range o.Pods() {
		must.Succeed(o.T, o.CheckCapacity(sizeAt(1), cluster.ClaimsOf(&pod)...))
	}
}

func (o *operated) scaleOut() { o.apply(func(spec *v1alpha1.ValkeyClusterSpec) { spec.Shards = 4 }) }
func (o *operated) scaleIn()  { o.apply(func(spec *v1alpha1.ValkeyClusterSpec) { spec.Shards = 3 }) }

func (o *operated) roll() {
	o.apply(func(spec *v1alpha1.ValkeyClusterSpec) { spec.Image = cluster.NextValkeyImage })
}

func (o *operated) deletePods() {
	o.DeletePods()
	o.settle()
}

func (o *operated) losePrimary() {
	primary, _ := o.Shard(0)
	o.Lose(primary.Pod.Name)
	o.settle()
}
