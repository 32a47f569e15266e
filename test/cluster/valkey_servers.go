package cluster

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// Server is a pod, and what its server said of itself.
type Server struct {
	Member
	Pod corev1.Pod
}

// Servers asks every server, and all have to answer.
func (v *Valkey) Servers() []Server {
	v.T.Helper()
	endpoint := v.Endpoint()
	var servers []Server
	for _, pod := range v.Pods() {
		self, err := endpoint.Self(pod.Status.PodIP)
		must.Succeed(v.T, err)
		servers = append(servers, Server{Member: self, Pod: pod})
	}
	if len(servers) == 0 {
		v.T.Fatal("the cluster has no pods")
	}
	return servers
}

// Shard returns a shard's primary, and one of its replicas if it has any.
func (v *Valkey) Shard(number int) (primary, replica Server) {
	v.T.Helper()
	for _, server := range v.Servers() {
		switch {
		case server.Pod.Labels[v1alpha1.ShardLabel] != strconv.Itoa(number):
		case server.Follows == "":
			primary = server
		default:
			replica = server
		}
	}
	if primary.ID == "" {
		v.T.Fatalf("shard %d has no primary", number)
	}
	return primary, replica
}

// ShardToLose returns the servers of shard 0, having seen to it that the primary is on a node that a test may stop.
func (v *Valkey) ShardToLose() (primary, replica Server) {
	v.T.Helper()
	if primary, replica = v.Shard(0); primary.Pod.Spec.NodeName == ServiceNode {
		_, err := v.Endpoint().Ask(replica.IP, "CLUSTER", "FAILOVER")
		must.Succeed(v.T, err)
		v.AwaitPromoted(replica)
		v.AwaitHealthy()
		primary, replica = v.Shard(0)
	}
	if primary.Pod.Spec.NodeName == replica.Pod.Spec.NodeName {
		v.T.Fatalf("both servers of shard 0 are on %s", primary.Pod.Spec.NodeName)
	}
	return primary, replica
}

// AwaitPromoted waits until a server serves slots.
func (v *Valkey) AwaitPromoted(server Server) {
	v.T.Helper()
	endpoint := v.Endpoint()
	Eventually(v.T, func() error {
		self, err := endpoint.Self(server.IP)
		if err == nil && self.Slots == 0 {
			return fmt.Errorf("the server of pod %s has not been promoted", server.Pod.Name)
		}
		return err
	})
}

// Processes tells the servers' processes apart, by pod.
func (v *Valkey) Processes() map[string]string {
	v.T.Helper()
	endpoint, processes := v.Endpoint(), map[string]string{}
	for _, server := range v.Servers() {
		info, err := endpoint.Fields(server.IP, "INFO", "server")
		must.Succeed(v.T, err)
		processes[server.Pod.Name] = info["run_id"]
	}
	return processes
}

// Undisturbed requires that no server restarts or fails over while a function runs.
func (v *Valkey) Undisturbed(do func()) {
	v.T.Helper()
	// A promotion begins a new replication history, which shows even if a second one has undone it.
	states := func() map[string]string {
		endpoint, states := v.Endpoint(), v.Processes()
		for _, server := range v.Servers() {
			info, err := endpoint.Fields(server.IP, "INFO", "replication")
			must.Succeed(v.T, err)
			states[server.Pod.Name] += " with history " + info["master_replid"]
		}
		return states
	}
	before := states()
	do()
	if after := states(); !maps.Equal(before, after) {
		v.T.Fatalf("a server restarted or failed over; the processes were\n%v\nand are\n%v", before, after)
	}
}

// ExpectSetting requires that every server has a value for a setting.
func (v *Valkey) ExpectSetting(name, want string) {
	v.T.Helper()
	endpoint := v.Endpoint()
	for _, server := range v.Servers() {
		reply, err := endpoint.Ask(server.IP, "CONFIG", "GET", name)
		must.Succeed(v.T, err)
		if got := strings.TrimPrefix(reply, name+"\n"); got != want {
			v.T.Fatalf("pod %s has %s %q, want %q", server.Pod.Name, name, got, want)
		}
	}
}

// DeletePods deletes all pods in one request, and waits until they are gone.
func (v *Valkey) DeletePods() {
	v.T.Helper()
	pods := v.Pods()
	must.Succeed(v.T, v.DeleteAllOf(v.T.Context(), &corev1.Pod{}, v.Selector()))
	v.AwaitGone(pods...)
}
