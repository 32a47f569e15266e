//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

func TestValkeyPersistentExample(t *testing.T) {
	v := applyValkeyExample(parallel(t), "persistent", "store")
	v.Step("it is secure by default", func(*testing.T) { expectSecureDefaults(v) })
	v.Step("shards, roles and disks are shown", func(t *testing.T) {
		get := func(kind string, words ...string) {
			kubectlWithPlugin(t, "", 0, []string{"get", kind, "-n", v.Name}, words...)
		}
		cluster.Eventually(t, func() error { return checkNodeStatus(v) })
		get("valkeyclusters", "store Valkey 3/3 3/3 6/6 True")
		get("valkeynodes", "Primary", "Replica", "2Gi")
		stowage(v.Namespace, "", 0, "status", "store-2-", "Primary", "Replica", "2Gi")
	})
	v.Step("the disks grow with no restart and no failover", func(*testing.T) {
		v.Undisturbed(func() { v.Change(func(s *valkeySpec) { s.Storage.Size = new(resource.MustParse("3Gi")) }) })
		v.ExpectStops()
	})
	rollImage(v)
	killPrimary(v)
	deleteAllPods(v)
	losePrimary(v)
}

func checkNodeStatus(v *cluster.Valkey) error {
	for _, server := range v.Servers() {
		role := v1alpha1.RoleReplica
		if server.Follows == "" {
			role = v1alpha1.RolePrimary
		}
		got := cluster.Get[v1alpha1.ValkeyNode](v.Namespace, server.Pod.Labels[v1alpha1.MemberLabel]).Status
		if got.Pod != server.Pod.Name || got.ID != server.ID || got.Role != role || got.Slots != int64(server.Slots) || !got.Ready {
			return fmt.Errorf("the status is %+v, but the server of pod %s says %+v", got, server.Pod.Name, server.Member)
		}
	}
	return nil
}

func TestValkeyCacheExample(t *testing.T) {
	v := applyValkeyExample(parallel(t), "cache", "cache")
	killPrimary(v)
	deleteAllPods(v)
	changeLayout(v, "two volumes")
}

func TestValkeyRedisExample(t *testing.T) {
	v := applyValkeyExample(parallel(t), "redis", "redis")
	v.Step("it is Redis", func(*testing.T) { expectRedis(v, "8.8") })
	killPrimary(v)
	reshard(v, 2)
	reshard(v, 1)
	v.Step("a setting that needs a restart rolls", func(*testing.T) {
		roll(v, setting("tcp-backlog", "400"))
		v.ExpectSetting("tcp-backlog", "400")
	})
}

// Valkey reports a redis_version too, so only the lack of its own name tells them apart.
func expectRedis(v *cluster.Valkey, version string) {
	v.T.Helper()
	for _, server := range v.Servers() {
		info, err := v.Endpoint().Fields(server.IP, "INFO", "server")
		must.Succeed(v.T, err)
		if info["server_name"] == "valkey" || !strings.HasPrefix(info["redis_version"], version) {
			v.T.Fatalf("pod %s runs %s %s, want Redis %s", server.Pod.Name, info["server_name"], info["redis_version"], version)
		}
	}
}
