//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// Starting servers is what takes time, so each Valkey test takes one cluster through many steps. These are the steps
// that several share.

type valkeySpec = v1alpha1.ValkeyClusterSpec

// layouts are the four ways to keep data and identity.
var layouts = map[string]func(*valkeySpec){
	"persistent":  func(s *valkeySpec) { s.Storage, s.NodeConfStorage = cluster.Disk(small, ""), nil },
	"two volumes": func(s *valkeySpec) { s.Storage, s.NodeConfStorage = cluster.Disk(small, ""), cluster.Disk(small, "") },
	"cache":       func(s *valkeySpec) { s.Storage, s.NodeConfStorage = nil, cluster.Disk(small, "") },
	"ephemeral":   func(s *valkeySpec) { s.Storage, s.NodeConfStorage = nil, nil },
}

var persistent = layouts["persistent"]

func shards(count int32) func(*valkeySpec)   { return func(s *valkeySpec) { s.Shards = count } }
func replicas(count int32) func(*valkeySpec) { return func(s *valkeySpec) { s.Replicas = &count } }
func image(name string) func(*valkeySpec)    { return func(s *valkeySpec) { s.Image = name } }
func redis(s *valkeySpec)                    { s.Engine = v1alpha1.EngineRedis }

func setting(name, value string) func(*valkeySpec) {
	return func(s *valkeySpec) {
		if s.Config == nil {
			s.Config = map[string]v1alpha1.Setting{}
		}
		s.Config[name] = v1alpha1.Setting(value)
	}
}

func podTemplate(json string) func(*valkeySpec) {
	return func(s *valkeySpec) { s.PodTemplate = &runtime.RawExtension{Raw: []byte(json)} }
}

// withShell adds a container that sees the volumes under /mnt, as the server's image has no shell.
func withShell(volumes ...string) func(*valkeySpec) {
	var mounts []string
	for _, volume := range volumes {
		mounts = append(mounts, fmt.Sprintf(`{"name": %q, "mountPath": "/mnt/%s"}`, volume, volume))
	}
	return podTemplate(fmt.Sprintf(`{"spec": {"containers": [{
		"name": "shell", "image": "lab.test/busybox:1", "command": ["sh", "-c", %q], "volumeMounts": [%s],
		"securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}]}}`, cluster.Serve, strings.Join(mounts, ",")))
}

func inShell(v *cluster.Valkey, pod, script string) string {
	v.T.Helper()
	return strings.TrimSpace(cluster.Run(v.T, "kubectl", "-n", v.Name, "exec", pod, "--container", "shell", "--", "sh", "-ec", script))
}

// valkeyOf is one ephemeral shard with one replica, unless edited.
func valkeyOf(edits ...func(*valkeySpec)) valkeySpec {
	spec := valkeySpec{Shards: 1, Replicas: new(int32(1))}
	for _, edit := range edits {
		edit(&spec)
	}
	return spec
}

// startValkey creates the cluster db, and gives it some keys.
func startValkey(n *cluster.Namespace, edits ...func(*valkeySpec)) *cluster.Valkey {
	n.T.Helper()
	v := n.Valkey("db")
	v.Declare(valkeyOf(edits...))
	v.AwaitApplied()
	v.Keep(500, 0)
	return v
}

func applyValkeyExample(n *cluster.Namespace, example, name string) *cluster.Valkey {
	n.T.Helper()
	v := n.Valkey(name)
	cluster.Run(n.T, "kubectl", "-n", n.Name, "apply", "-f", cluster.Root+"/examples/valkey-"+example+".yaml")
	v.AwaitApplied()
	v.Keep(500, 0)
	expectLayout(v)
	return v
}

// expectLayout requires that every server has just the claims that the spec declares, and keeps its files on them.
func expectLayout(v *cluster.Valkey) {
	v.T.Helper()
	spec := v.Object().Spec
	var templates []string
	appendOnly, nodesConf := "no", "/data/cluster/nodes.conf"
	if spec.Storage.Persistent() {
		templates, appendOnly = append(templates, "data"), "yes"
	}
	if spec.NodeConfStorage.Persistent() {
		templates, nodesConf = append(templates, "nodeconf"), "/nodeconf/cluster/nodes.conf"
	}
	for _, pod := range v.Pods() {
		var want []string
		for _, template := range templates {
			want = append(want, template+"-"+pod.Name)
		}
		if got := slices.Sorted(slices.Values(cluster.ClaimsOf(&pod))); !slices.Equal(got, want) {
			v.T.Fatalf("pod %s has the claims %v, want %v", pod.Name, got, want)
		}
		if member := pod.Labels[v1alpha1.MemberLabel]; len(want) > 0 {
			cluster.Get[appsv1.StatefulSet](v.Namespace, member)
		} else {
			cluster.Get[appsv1.Deployment](v.Namespace, member)
		}
	}
	v.ExpectSetting("dir", "/data/db")
	v.ExpectSetting("appendonly", appendOnly)
	v.ExpectSetting("cluster-config-file", nodesConf)
}

func changeLayout(v *cluster.Valkey, to string) {
	v.Step("to "+to, func(*testing.T) {
		v.Change(layouts[to])
		expectLayout(v)
	})
}

// reshard requires that the slots end up evenly spread, within a tenth, and that every primary has the latest function.
func reshard(v *cluster.Valkey, to int32) {
	v.Step(fmt.Sprintf("to %d shards", to), func(t *testing.T) {
		version := rand.String(8)
		for shard := range int(v.Object().Spec.Shards) {
			primary, _ := v.Shard(shard)
			_, err := v.Endpoint().Ask(primary.IP, "FUNCTION", "LOAD", "REPLACE",
				"#!lua name=shop\nredis.register_function('version', function() return '"+version+"' end)")
			must.Succeed(t, err)
		}
		v.Change(shards(to))
		even := cluster.Slots / int(to)
		for shard := range int(to) {
			primary, _ := v.Shard(shard)
			if primary.Slots < even*9/10 || primary.Slots > even*11/10 {
				t.Errorf("shard %d has %d slots, want about %d", shard, primary.Slots, even)
			}
			if got, err := v.Endpoint().Ask(primary.IP, "FCALL", "version", "0"); got != version {
				t.Errorf("the function of shard %d gives %q and %v, want %q", shard, got, err, version)
			}
		}
	})
}

// roll requires that an edit replaces every server's process.
func roll(v *cluster.Valkey, edit func(*valkeySpec)) {
	v.T.Helper()
	before := slices.Collect(maps.Values(v.Processes()))
	v.Change(edit)
	for pod, process := range v.Processes() {
		if slices.Contains(before, process) {
			v.T.Fatalf("the server of pod %s has not restarted", pod)
		}
	}
}

func rollImage(v *cluster.Valkey) {
	v.Step("a new image rolls", func(t *testing.T) {
		roll(v, image(cluster.NextValkeyImage))
		for _, pod := range v.Pods() {
			if got := serverOf(t, &pod).Image; got != cluster.NextValkeyImage {
				t.Errorf("pod %s runs %s", pod.Name, got)
			}
		}
	})
}

// crashRate is that of each of a crash's two writers.
const crashRate = 50

func killPrimary(v *cluster.Valkey) {
	v.Step("a primary's container is killed", func(t *testing.T) {
		primary, replica := v.Shard(0)
		process := v.Processes()[replica.Pod.Name]
		v.Crash(crashRate, func() {
			v.KillServer(primary.Pod.Name)
			v.AwaitHealthy()
		})
		if now, _ := v.Shard(0); now.ID != replica.ID || v.Processes()[replica.Pod.Name] != process {
			t.Errorf("pod %s is the primary, want %s with the process that it had", now.Pod.Name, replica.Pod.Name)
		}
	})
}

func deleteAllPods(v *cluster.Valkey) {
	v.Step("all pods are deleted", func(t *testing.T) {
		spec, ids, addresses := v.Object().Spec, serverIDs(v), cluster.IPs(v.Pods())
		outage := func() {
			v.DeletePods()
			v.AwaitHealthy()
		}
		if spec.Storage.Persistent() {
			v.Lossless(v.Endpoint(), outage)
		} else {
			writer := cluster.StartWriter(t, v.Endpoint(), cluster.LightLoad)
			outage()
			writer.Stop()
			v.WriteOff()
			v.Keep(500, 0)
		}
		if now := cluster.IPs(v.Pods()); slices.ContainsFunc(now, func(ip string) bool { return slices.Contains(addresses, ip) }) {
			t.Errorf("the pods were to get new addresses, but went from %v to %v", addresses, now)
		}
		if now := serverIDs(v); (spec.Storage.Persistent() || spec.NodeConfStorage.Persistent()) && !maps.Equal(now, ids) {
			t.Errorf("the identities went from %v to %v", ids, now)
		}
	})
}

// serverIDs are by ValkeyNode.
func serverIDs(v *cluster.Valkey) map[string]string {
	ids := map[string]string{}
	for _, server := range v.Servers() {
		ids[server.Pod.Labels[v1alpha1.MemberLabel]] = server.ID
	}
	return ids
}

// A healthy cluster has forgotten the dead member, as no server may know more members than there are pods.
func losePrimary(v *cluster.Valkey) {
	v.Step("a primary is lost with its claims", func(t *testing.T) {
		primary, replica := v.Shard(0)
		v.Crash(crashRate, func() {
			v.Lose(primary.Pod.Name)
			v.AwaitHealthy()
		})
		if now, fresh := v.Shard(0); now.ID != replica.ID || fresh.ID == primary.ID {
			t.Errorf("%s is followed by %s, want %s followed by a new server", now.ID, fresh.ID, replica.ID)
		}
	})
}

func expectRefused(v *cluster.Valkey, edit func(*valkeySpec), words string) {
	v.T.Helper()
	if err := v.TryEdit(edit); err == nil || !strings.Contains(err.Error(), words) {
		v.T.Fatalf("the edit got %v, want a refusal with %q", err, words)
	}
}
