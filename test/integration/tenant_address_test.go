package integration

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	etcd "stowage.dev/stowage/internal/etcd/contract"
	valkey "stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
	vault "stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/internal/volume/usage"
	"stowage.dev/stowage/internal/workload/agentapi"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

// host is a pod or a stranger. The operator's ports are fixed, so each has a loopback address of its own, where the test
// listens on all of them.
type host struct {
	ip    string
	ports map[int]*witness
}

// responder answers on one port.
type responder func(net.Listener) *witness

// host is silent on the ports that have no responder.
func (s tenancy) host(responders map[int]responder) host {
	s.Helper()
	h := host{ip: fmt.Sprintf("127.%d.%d.%d", 192+rand.IntN(60), rand.IntN(256), 1+rand.IntN(254)), ports: map[int]*witness{}}
	for _, port := range []int{server.Port, server.BusPort, valkey.AgentPort, etcd.ClientPort, etcd.AgentPort, vault.AgentPort, usage.DefaultKubeletPort} {
		listener, err := net.Listen("tcp", net.JoinHostPort(h.ip, strconv.Itoa(port)))
		must.Succeed(s, err)
		s.Cleanup(func() { listener.Close() })
		if serve := responders[port]; serve != nil {
			h.ports[port] = serve(listener)
		} else {
			h.ports[port] = witnessAt(listener, nil)
		}
	}
	return h
}

// witness notes who calls, and what they send.
type witness struct {
	mutex sync.Mutex
	calls int
	heard bytes.Buffer
}

func (w *witness) Write(data []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.heard.Write(data)
}

func (w *witness) seen() (calls int, heard string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.calls, w.heard.String()
}

// witnessAt passes each piece that it reads to answer, and never answers if that is nil.
func witnessAt(listener net.Listener, answer func(request string) string) *witness {
	w := &witness{}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			w.mutex.Lock()
			w.calls++
			w.mutex.Unlock()
			go func() {
				defer conn.Close()
				from, piece := io.TeeReader(conn, w), make([]byte, 4096)
				for count, err := from.Read(piece); err == nil; count, err = from.Read(piece) {
					if answer != nil {
						_, _ = io.WriteString(conn, answer(string(piece[:count])))
					}
				}
			}()
		}
	}()
	return w
}

func answering(answer func(request string) string) responder {
	return func(listener net.Listener) *witness { return witnessAt(listener, answer) }
}

func agentOf(namespace, member string) responder {
	state := fmt.Sprintf(`{"namespace": %q, "member": %q, "started": true, "data": true}`, namespace, member)
	return answering(func(string) string {
		return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(state), state)
	})
}

// awaitCalls waits for a third, by which time a whole pass has acted on the first answer: one may ask twice.
func (s tenancy) awaitCalls(w *witness) {
	s.Helper()
	must.Await(s, "the operator to call", func() (bool, any) {
		calls, _ := w.seen()
		return calls >= 3, calls
	})
}

func (s tenancy) wantNoCall(outside ...*witness) {
	s.Helper()
	for _, w := range outside {
		if calls, heard := w.seen(); calls > 0 {
			s.Errorf("The operator has called outside the tenant's pods, and sent %q.", heard)
		}
	}
}

// addPodAt makes the first pod of a workload's set, and gives it an address as its kubelet would.
func (s tenancy) addPodAt(name, ip string) {
	s.Helper()
	must.Await(s, "StatefulSet "+name, func() (bool, any) { return find[appsv1.StatefulSet](s.scene, name) != nil, nil })
	set := get[appsv1.StatefulSet](s.scene, name)
	pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: ephemeral().Build().Spec.Template.Spec}
	pod.Name, pod.OwnerReferences = name+"-0", kube.ControlledBy(set)
	pod.OwnerReferences[0].BlockOwnerDeletion = nil
	s.add(pod)
	editStatus(s.scene, pod, func(pod *corev1.Pod) { pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, ip })
}

func (s tenancy) addValkeyAt(ip string, security *v1alpha1.TLS) {
	s.Helper()
	s.add(oneServer(v1alpha1.ValkeyClusterSpec{TLS: security, ValkeyServer: v1alpha1.ValkeyServer{Storage: disk("1Gi")}}))
	s.addPodAt(firstServer, ip)
}

func (s tenancy) addPlainEtcdAt(ip string) {
	s.Helper()
	s.add(oneMember(v1alpha1.EtcdClusterSpec{TLS: &v1alpha1.TLS{Enabled: new(false)}}))
	s.addPodAt("ledger", ip)
}

// Every address that the operator calls is from a pod's status.
func TestTenantsCannotChooseAPodsAddress(t *testing.T) {
	s := newTenancy(t)
	ip := s.host(nil).ip
	forged := corev1.PodStatus{PodIP: ip, HostIP: ip}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "db-0"}, Spec: ephemeral().Build().Spec.Template.Spec, Status: forged}
	s.add(pod)
	must.Succeed(s, edit(s.scene, s.tenant, pod, func(pod *corev1.Pod) { pod.Status = forged }))
	if status := s.pod().Status; status.PodIP != "" || status.HostIP != "" {
		t.Errorf("The pod has %+v.", status)
	}
	pod.Status = forged
	if err := s.tenant.Status().Update(t.Context(), pod); !apierrors.IsForbidden(err) {
		t.Errorf("A write of the status gives %v.", err)
	}
}

// A dead pod's status still has its address when a neighbour's pod gets that.
func TestTenantsOldAddressGetsNoLogin(t *testing.T) {
	s := newTenancy(t)
	theirs := s.host(map[int]responder{
		valkey.AgentPort: agentOf(s.neighbour.namespace, firstServer), etcd.AgentPort: agentOf(s.neighbour.namespace, "ledger-0"),
	})
	s.addValkeyAt(theirs.ip, nil)
	s.addPlainEtcdAt(theirs.ip)
	s.awaitCalls(theirs.ports[valkey.AgentPort])
	s.awaitCalls(theirs.ports[etcd.AgentPort])
	s.wantNoCall(theirs.ports[server.Port], theirs.ports[etcd.ClientPort])
}

// Whoever gets a pod's old address can answer in its agent's name. With TLS that earns nothing.
func TestTenantsSecretsGoToNoStrangerUnderTLS(t *testing.T) {
	s := newTenancy(t)
	identity, err := vault.NewIdentity(time.Now())
	must.Succeed(s, err)
	pair, err := tls.X509KeyPair(identity.Certificate, identity.Key)
	must.Succeed(s, err)
	unknown := func(listener net.Listener) *witness {
		return witnessAt(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{pair}}), nil)
	}
	stranger := s.host(map[int]responder{
		valkey.AgentPort: agentOf(s.namespace, firstServer), server.Port: unknown, etcd.AgentPort: unknown, vault.AgentPort: unknown,
	})

	s.addValkeyAt(stranger.ip, &v1alpha1.TLS{})
	s.addOneNode(v1alpha1.VaultServiceSpec{Unseal: &v1alpha1.VaultUnseal{}})
	s.addPodAt("vault-etcd", stranger.ip)
	s.addPodAt("vault", stranger.ip)

	for _, port := range []int{server.Port, etcd.AgentPort, vault.AgentPort} {
		s.awaitCalls(stranger.ports[port])
		if _, heard := stranger.ports[port].seen(); heard != "" {
			t.Errorf("A stranger was sent %q on port %d.", heard, port)
		}
	}
}

func TestTenantsValkeySendsTheOperatorNowhereElse(t *testing.T) {
	s := newTenancy(t)
	other := s.host(nil)
	nodes := fmt.Sprintf("a :6379@16379 myself,master - 0 0 1 connected\nb %s:6379@16379 master - 0 0 2 connected\n", other.ip)
	own := s.host(map[int]responder{valkey.AgentPort: agentOf(s.namespace, firstServer), server.Port: answering(func(commands string) (replies string) {
		for _, command := range strings.Split(commands, "*")[1:] {
			switch {
			case strings.Contains(command, "HELLO"):
				replies += "*2\r\n$5\r\nproto\r\n:2\r\n"
			case strings.Contains(command, "NODES"):
				replies += fmt.Sprintf("$%d\r\n%s\r\n", len(nodes), nodes)
			case strings.Contains(command, "LINKS"):
				replies += "*0\r\n"
			case strings.Contains(command, "CLUSTER") && !strings.Contains(command, "INFO"):
				replies += "-MOVED 1 " + other.ip + ":6379\r\n"
			default:
				replies += "+OK\r\n"
			}
		}
		return replies
	})})

	s.addValkeyAt(own.ip, nil)

	s.awaitValkey(v1alpha1.ReasonProgressing, "is tried again", other.ip)
	s.awaitCalls(own.ports[server.Port])
	s.wantNoCall(slices.Collect(maps.Values(other.ports))...)
}

// boastfulMember leads a cluster whose other member is at an address of the tenant's choice.
type boastfulMember struct {
	pb.UnimplementedMaintenanceServer
	pb.UnimplementedClusterServer
	urls []string
}

func (boastfulMember) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	return &pb.StatusResponse{Header: &pb.ResponseHeader{ClusterId: 7, MemberId: 1}, Leader: 1}, nil
}

func (m boastfulMember) MemberList(context.Context, *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	return &pb.MemberListResponse{Members: []*pb.Member{{ID: 2, PeerURLs: m.urls, ClientURLs: m.urls}}}, nil
}

func TestTenantsEtcdSendsTheOperatorNowhereElse(t *testing.T) {
	s := newTenancy(t)
	other := s.host(nil)
	member, stubs := boastfulMember{urls: []string{agentapi.URL(false, other.ip, etcd.ClientPort)}}, grpc.NewServer()
	pb.RegisterMaintenanceServer(stubs, member)
	pb.RegisterClusterServer(stubs, member)
	t.Cleanup(stubs.Stop)
	own := s.host(map[int]responder{etcd.AgentPort: agentOf(s.namespace, "ledger-0"), etcd.ClientPort: func(listener net.Listener) *witness {
		go func() { _ = stubs.Serve(listener) }()
		return nil
	}})

	s.addPlainEtcdAt(own.ip)

	cluster := get[v1alpha1.EtcdCluster](s.scene, "ledger")
	s.awaitSaid(cluster, &cluster.Status.Conditions, v1alpha1.ReasonForeignData, other.ip)
	s.awaitCalls(own.ports[etcd.AgentPort])
	s.wantNoCall(slices.Collect(maps.Values(other.ports))...)
}

func TestTenantsServerThatNeverAnswersIsGivenUp(t *testing.T) {
	s := newTenancy(t)
	own := s.host(map[int]responder{valkey.AgentPort: agentOf(s.namespace, firstServer), etcd.AgentPort: agentOf(s.namespace, "ledger-0")})

	s.addValkeyAt(own.ip, nil)
	s.addPlainEtcdAt(own.ip)
	s.addOneNode(v1alpha1.VaultServiceSpec{})
	s.addPodAt("vault", own.ip)

	// Passes that lasted until the controller's own timeout would not get this far.
	for _, port := range []int{server.Port, etcd.ClientPort, vault.AgentPort} {
		s.awaitCalls(own.ports[port])
	}
}
