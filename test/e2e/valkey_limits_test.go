//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

func memoryLimit(size string) func(*valkeySpec) {
	return func(s *valkeySpec) {
		s.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(size)}
	}
}

func TestValkeyKeepsWithinItsMemory(t *testing.T) {
	v := startValkey(parallel(t), persistent, memoryLimit("232Mi"))
	v.Step("maxmemory and the replicas' buffer follow the limit", func(*testing.T) {
		v.ExpectSetting("maxmemory", fmt.Sprint(120<<20))
		v.ExpectSetting("client-output-buffer-limit", fmt.Sprintf("normal 0 0 0 slave %d 0 0 pubsub 33554432 8388608 60", 40<<20))
	})
	v.Step("a maxmemory past the limit changes nothing", func(*testing.T) {
		v.Edit(setting("maxmemory", "1gb"))
		v.AwaitStall(v1alpha1.ReasonInvalidSetting, "maxmemory", "232Mi")
		v.ExpectSetting("maxmemory", fmt.Sprint(120<<20))
		v.Change(func(s *valkeySpec) { s.Config = nil })
	})
	v.Step("a limit that the data does not fit restarts nothing", func(*testing.T) {
		v.Keep(500, 60000)
		v.Undisturbed(func() {
			v.Edit(memoryLimit("64Mi"))
			v.AwaitStall(v1alpha1.ReasonDataDoesNotFit, "64Mi")
			v.Change(memoryLimit("232Mi"))
		})
	})
	v.Step("a replica that alone has too low a maxmemory stalls", func(t *testing.T) {
		_, replica := v.Shard(0)
		_, err := v.Endpoint().Ask(replica.IP, "CONFIG", "SET", "maxmemory", "20mb")
		must.Succeed(t, err)
		v.AwaitStall(v1alpha1.ReasonDataDoesNotFit, "cannot take over a shard")
		v.Change(setting("maxmemory", "100mb"))
	})
}

func TestValkeySyncThatKeepsFailingStalls(t *testing.T) {
	// A copy takes two seconds, and the writes of that time are more than the buffer.
	v := startValkey(parallel(t), replicas(0), setting("rdb-key-save-delay", "4000"),
		setting("repl-backlog-size", "16kb"), setting("client-output-buffer-limit", "replica 16kb 0 0"))
	primary, _ := v.Shard(0)
	v.Edit(replicas(1))
	cluster.Eventually(t, func() error {
		_, err := v.Endpoint().Ask(primary.IP, "SET", "ballast", fmt.Sprintf("%200000d", 1))
		must.Succeed(t, err)
		return v.CheckState(v1alpha1.ConditionStalled, v1alpha1.ReasonSyncFailed)
	})
	v.Change(setting("client-output-buffer-limit", "replica 64mb 0 0"))
}

func TestValkeyBadEditStopsAtOneServer(t *testing.T) {
	v := startValkey(parallel(t), persistent)
	primary, _ := v.Shard(0)
	for _, edit := range []struct{ name, value, cause string }{
		{"maxclients", "1", "max number of clients"},
		{"tcp-backlog", "many", "tcp-backlog"},
	} {
		v.Step(edit.name, func(t *testing.T) {
			v.Edit(setting(edit.name, edit.value))
			v.AwaitStall(v1alpha1.ReasonServerDown, edit.cause)
			must.Succeed(t, v.Endpoint().CheckField(primary.IP, "role", "master", "INFO", "replication"))
			v.Edit(func(s *valkeySpec) { s.Config = nil })
			v.AwaitApplied()
			v.ExpectKeys()
		})
	}
}
