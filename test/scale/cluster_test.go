//go:build bench

package scale

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"stowage.dev/stowage/internal/manager"
	"stowage.dev/stowage/test/must"
)

const (
	operatorNamespace = "stowage-system"
	// release names the chart's Deployment, ServiceAccount, Service and webhook configuration.
	release = "stowage"

	// patience bounds every wait. Only a failing run uses it up.
	patience = 30 * time.Minute
	// workers is how many requests the benchmark has in flight, as many as one of the manager's controllers.
	workers = 8
)

// cluster is a real API server on which Helm has installed the chart. Nothing runs its pods.
type cluster struct {
	*testing.B
	config *rest.Config
	admin  client.Client
	audit  *auditLog
	// webhookPort is where the API server looks for the manager.
	webhookPort int
	// kubeconfig is an administrator's file.
	kubeconfig string
}

func startCluster(b *testing.B) *cluster {
	programs := os.Getenv("KUBEBUILDER_ASSETS")
	if programs == "" {
		b.Fatal("Run `test/lab/lab install`, and set KUBEBUILDER_ASSETS=$(test/lab/lab bin).")
	}
	ctrl.SetLogger(logr.Discard())
	c := &cluster{B: b}
	environment := &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: 5 * time.Minute, ControlPlaneStopTimeout: 5 * time.Minute}
	// With Debian's older etcd the API server would not serve lists from its cache, or stream them, as a real cluster's does.
	environment.ControlPlane.Etcd = &envtest.Etcd{Path: filepath.Join(programs, "etcd-3.7", "etcd")}
	c.audit = c.auditManager(environment.ControlPlane.GetAPIServer())
	// Less collection of their own garbage leaves the API server and etcd more of the cores. The manager must not inherit this.
	inherited := os.Getenv("GOGC")
	b.Setenv("GOGC", "300")
	var err error
	c.config, err = environment.Start()
	b.Setenv("GOGC", inherited)
	b.Cleanup(func() { must.Succeed(c, environment.Stop()) })
	must.Succeed(c, err)
	c.config.QPS = -1
	c.admin = c.clientAs("")

	c.kubeconfig = c.file("kubeconfig", environment.KubeConfig)
	said, err := exec.Command(filepath.Join(programs, "helm"), "install", release, "../../charts/stowage", "--kubeconfig", c.kubeconfig,
		"--namespace", operatorNamespace, "--create-namespace").CombinedOutput()
	if err != nil {
		b.Fatalf("helm install: %v\n%s", err, said)
	}
	c.routeWebhooks()
	return c
}

// routeWebhooks keeps the Service's name, so that the manager's own certificate is the one that the API server checks.
func (c *cluster) routeWebhooks() {
	c.webhookPort = c.freePort()
	var service corev1.Service
	must.Succeed(c, c.admin.Get(c.Context(), client.ObjectKey{Namespace: operatorNamespace, Name: release}, &service))
	service.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"}
	must.Succeed(c, c.admin.Update(c.Context(), &service))

	hooks := c.webhooks()
	for i := range hooks.Webhooks {
		hooks.Webhooks[i].ClientConfig.Service.Port = new(int32(c.webhookPort))
		// On a busy machine, a webhook that fails open would end the run.
		hooks.Webhooks[i].TimeoutSeconds = new(int32(30))
	}
	must.Succeed(c, c.admin.Update(c.Context(), hooks))
}

func (c *cluster) webhooks() *admissionv1.MutatingWebhookConfiguration {
	var hooks admissionv1.MutatingWebhookConfiguration
	must.Succeed(c, c.admin.Get(c.Context(), client.ObjectKey{Name: release}, &hooks))
	return &hooks
}

// clientAs is an administrator's if no user is named.
func (c *cluster) clientAs(user string) client.Client {
	scheme, err := manager.Scheme()
	must.Succeed(c, err)
	config := rest.CopyConfig(c.config)
	config.Impersonate.UserName = user
	as, err := client.New(config, client.Options{Scheme: scheme})
	must.Succeed(c, err)
	return as
}

// await repeats a check until it has nothing to complain of.
func (c *cluster) await(check func() error) {
	c.Helper()
	must.Pace{Every: 100 * time.Millisecond, For: patience}.Eventually(c, check)
}

// each does some work for every number in [from, to), side by side.
func (c *cluster) each(from, to int, work func(ctx context.Context, i int) error) {
	c.Helper()
	group, ctx := errgroup.WithContext(c.Context())
	group.SetLimit(workers)
	for i := from; i < to && ctx.Err() == nil; i++ {
		group.Go(func() error { return work(ctx, i) })
	}
	must.Succeed(c, group.Wait())
}

func (c *cluster) file(name string, content []byte) string {
	path := filepath.Join(c.TempDir(), name)
	must.Succeed(c, os.WriteFile(path, content, 0o600))
	return path
}

func (c *cluster) freePort() int {
	listener, err := net.Listen("tcp", loopback(0))
	must.Succeed(c, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
