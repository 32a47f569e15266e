package chart

import (
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"stowage.dev/stowage/internal/manager"
	"stowage.dev/stowage/test/must"
)

// replicaVariable makes this program a replica of the manager. It has the ports of the webhooks and of the metrics.
const replicaVariable = "STOWAGE_TEST_REPLICA"

func runReplica(ports string) {
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	serving := manager.Serving{Name: "stowage", ProbeAddress: "0"}
	if _, err := fmt.Sscan(ports, &serving.WebhookPort, &serving.MetricsAddress); err != nil {
		log.Fatal(err)
	}
	err := manager.Run(ctrl.SetupSignalHandler(), ctrl.GetConfigOrDie(), serving, manager.Engine{
		Namespace: own, Watched: []string{shop, billing}, Disabled: []string{"valkey", "etcd", "vault"},
		OnlineProvisioners: []string{"fast.example.com"}, WebhookCheckInterval: 300 * time.Millisecond,
	})
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

type replica struct {
	webhook, metrics string
	stop             func()
}

// startReplica gives it the rights of the chart's ServiceAccount.
func (r *release) startReplica() *replica {
	port := r.freePort()
	started := &replica{webhook: loopback(port), metrics: loopback(r.freePort())}
	output, err := os.Create(filepath.Join(r.test.TempDir(), "log"))
	must.Succeed(r, err)
	defer output.Close()
	command := exec.Command(os.Args[0])
	command.Env = []string{fmt.Sprint(replicaVariable, "=", port, " ", started.metrics), "KUBECONFIG=" + r.kubeconfig("system:serviceaccount:"+own+":stowage")}
	command.Stderr = output
	must.Succeed(r, command.Start())
	started.stop = sync.OnceFunc(func() {
		_ = command.Process.Signal(syscall.SIGTERM) // It may have exited.
		_ = command.Wait()                          // Its log says why.
	})
	r.test.Cleanup(func() {
		started.stop()
		if said, _ := os.ReadFile(output.Name()); r.test.Failed() {
			r.test.Logf("A replica's log ends:\n%s", said[max(0, len(said)-3000):])
		}
	})
	return started
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func (r *release) listen() (net.Listener, int) {
	listener, err := net.Listen("tcp", loopback(0))
	must.Succeed(r, err)
	r.test.Cleanup(func() { listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).Port
}

func (r *release) freePort() int {
	listener, port := r.listen()
	listener.Close()
	return port
}

// service plays the network between the API server and the pods.
type service struct {
	mutex   sync.Mutex
	backend string
	open    []net.Conn
}

// startService keeps the Service's name, so that the API server checks the certificate as it does in a cluster.
func (r *release) startService() *service {
	listener, port := r.listen()
	s := &service{}
	go func() {
		for from, err := listener.Accept(); err == nil; from, err = listener.Accept() {
			go s.forward(from)
		}
	}()
	edit(r, own, "stowage", func(service *corev1.Service) {
		service.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"}
	})
	r.editWebhooks(func(hook *admissionv1.MutatingWebhook) { hook.ClientConfig.Service.Port = new(int32(port)) })
	return s
}

// route ends every connection, so that the next call has a handshake of its own. With no backend, nothing gets through.
func (s *service) route(backend string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, connection := range s.open {
		connection.Close()
	}
	s.backend, s.open = backend, nil
}

func (s *service) forward(from net.Conn) {
	defer from.Close()
	s.mutex.Lock()
	backend := s.backend
	s.open = append(s.open, from)
	s.mutex.Unlock()
	if backend == "" {
		return
	}
	to, err := net.Dial("tcp", backend)
	if err != nil {
		return
	}
	go func() {
		defer to.Close()
		_, _ = io.Copy(to, from)
	}()
	_, _ = io.Copy(from, to)
}
