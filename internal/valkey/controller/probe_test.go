package controller

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/plan"
	"stowage.dev/stowage/internal/workload"
)

func TestWhichPodIsAskedAgainAfterARefusal(t *testing.T) {
	for name, c := range map[string]struct {
		deleted, ran, replaced, later, want bool
	}{
		"a deleted one whose agent has exited": {deleted: true, ran: true},
		"the same, some time later":            {deleted: true, ran: true, later: true, want: true},
		"its successor at the same address":    {deleted: true, ran: true, replaced: true, want: true},
		"a deleted one that has yet to start":  {deleted: true, want: true},
		"one whose container restarts":         {ran: true, want: true},
	} {
		t.Run(name, func(t *testing.T) {
			// The port is fixed, so the agent gets a loopback address of its own.
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "first"}, Status: corev1.PodStatus{PodIP: fmt.Sprintf("127.252.%d.%d", rand.IntN(256), 1+rand.IntN(254))}}
			if c.deleted {
				pod.DeletionTimestamp = new(metav1.Now())
			}
			if c.ran {
				pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: workload.ServerContainer, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
			}
			p := &pass{cluster: &v1alpha1.ValkeyCluster{}, memory: &memory{}}
			now := time.Now()
			answers := func() bool {
				m := &plan.Member{Name: "db-0-0", Pod: pod}
				p.Now, p.state.Members = now, []*plan.Member{m}
				p.probe(t.Context())
				if (m.Agent == nil) == (m.ProbeError == nil) {
					t.Errorf("Got the state %v with the error %v.", m.Agent, m.ProbeError)
				}
				return m.Agent != nil
			}
			if answers() {
				t.Fatal("It answers before anything listens.")
			}

			listener, err := net.Listen("tcp", net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(contract.AgentPort)))
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			go func() {
				_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"member":"db-0-0"}`) }))
			}()
			if c.replaced {
				pod.UID = "second"
			}
			if c.later {
				now = now.Add(2 * refusalLifetime)
			}
			for range 2 {
				if got := answers(); got != c.want {
					t.Errorf("It is asked: %t.", got)
				}
			}
		})
	}
}
