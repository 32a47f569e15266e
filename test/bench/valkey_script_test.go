//go:build bench

package bench

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

// The single steps of the floor's script.

func (s *scripted) pods() []string {
	var names []string
	for ordinal := range 2 * s.shards {
		names = append(names, fmt.Sprintf("%s-%d", floorName, ordinal))
	}
	return names
}

// servers waits until each answers, which is before its pod is Ready.
func (s *scripted) servers() []cluster.Member {
	servers := make([]cluster.Member, 2*s.shards)
	for i, name := range s.pods() {
		cluster.Promptly(s.T, func() error {
			pod, err := cluster.Find[corev1.Pod](s.Namespace, name)
			if err != nil || pod.Status.PodIP == "" {
				return errors.Join(err, fmt.Errorf("pod %s has no address", name))
			}
			servers[i], err = s.client.Self(pod.Status.PodIP)
			return err
		})
	}
	return servers
}

func (s *scripted) tryCLI(server cluster.Member, commands ...string) error {
	output, err := cluster.Command(strings.Join(commands, "\n"), "valkey-cli", "-h", server.IP)
	if err == nil && output != strings.Repeat("OK\n", len(commands)) {
		return fmt.Errorf("%q on %s: %s", commands, server.IP, output)
	}
	return err
}

// cli repeats commands until they are accepted, as one that names a member is refused until word of that has spread.
func (s *scripted) cli(server cluster.Member, commands ...string) {
	cluster.Promptly(s.T, func() error { return s.tryCLI(server, commands...) })
}

// meet introduces each of some servers to all the others, which is sooner than gossip.
func (s *scripted) meet(some, all []cluster.Member) {
	for _, server := range some {
		var commands []string
		for _, other := range all {
			if other.ID != server.ID {
				commands = append(commands, "CLUSTER MEET "+other.IP+" 6379")
			}
		}
		s.cli(server, commands...)
	}
}

// follow waits until the replica is linked to all, as the rest would hear of its new role only seconds later.
func (s *scripted) follow(replica, primary cluster.Member) {
	cluster.Promptly(s.T, func() error {
		nodes, err := s.client.Ask(replica.IP, "CLUSTER", "NODES")
		if err == nil && (strings.Count(nodes, " connected") < 2*s.shards || strings.Contains(nodes, "handshake")) {
			return fmt.Errorf("server %s knows only:\n%s", replica.IP, nodes)
		}
		return err
	})
	s.cli(replica, "CLUSTER REPLICATE "+primary.ID)
}

func (s *scripted) forget(servers []cluster.Member, gone ...cluster.Member) {
	for _, member := range gone {
		for _, server := range servers {
			// The others may have spread the word already.
			if err := s.tryCLI(server, "CLUSTER FORGET "+member.ID); err != nil && !strings.Contains(err.Error(), "Unknown node") {
				s.T.Fatal(err)
			}
		}
	}
}

func (s *scripted) promote(replica cluster.Member, command string) {
	s.cli(replica, command)
	s.awaitSlots(replica, func(slots int) bool { return slots > 0 })
}

// migrate moves the last quarter of the slots that a shard began with, and waits until both ends know.
func (s *scripted) migrate(shard int, from, to cluster.Member) {
	const count = cluster.Slots / 12
	source, err := s.client.Self(from.IP)
	must.Succeed(s.T, err)
	end := firstSlot(shard + 1)
	s.cli(from, fmt.Sprintf("CLUSTER MIGRATESLOTS SLOTSRANGE %d %d NODE %s", end-count, end-1, to.ID))
	s.awaitSlots(from, func(slots int) bool { return slots == source.Slots-count })
}

func (s *scripted) awaitSlots(server cluster.Member, wanted func(int) bool) {
	cluster.Promptly(s.T, func() error {
		self, err := s.client.Self(server.IP)
		if err == nil && !wanted(self.Slots) {
			return fmt.Errorf("server %s has %d slots", server.IP, self.Slots)
		}
		return err
	})
}

func (s *scripted) awaitField(server cluster.Member, name, want string, command ...string) {
	cluster.Promptly(s.T, func() error { return s.client.CheckField(server.IP, name, want, command...) })
}

func (s *scripted) restart(ordinals ...int) {
	var pods []corev1.Pod
	for _, ordinal := range ordinals {
		pod := cluster.Get[corev1.Pod](s.Namespace, s.pods()[ordinal])
		s.Remove(pod)
		pods = append(pods, *pod)
	}
	s.AwaitGone(pods...)
	servers := s.servers()
	for _, ordinal := range ordinals {
		s.meet(servers[ordinal:ordinal+1], servers)
	}
	s.awaitFormed()
}

func (s *scripted) awaitFormed() {
	var ips []string
	for _, server := range s.servers() {
		ips = append(ips, server.IP)
	}
	cluster.Promptly(s.T, func() error { return s.CheckReady(s.pods()...) })
	cluster.Promptly(s.T, func() error { return s.client.CheckFormed(ips, s.shards, 1) })
}
