//go:build bench

package scale

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/test/must"
)

// scrapeInterval is that of the chart's ServiceMonitor.
const scrapeInterval = 30 * time.Second

// process is the manager as a program of its own, with the Deployment's arguments and nothing but its ServiceAccount's token.
type process struct {
	*cluster
	pid                int
	metrics, profiling string
	log                string
	exited             chan struct{}
	stop               func()
}

// startManager returns once it leads and answers webhooks.
func (c *cluster) startManager(arguments ...string) *process {
	var deployment appsv1.Deployment
	must.Succeed(c, c.admin.Get(c.Context(), client.ObjectKey{Namespace: operatorNamespace, Name: release}, &deployment))
	p := &process{cluster: c, metrics: loopback(c.freePort()), log: c.file("manager.log", nil), exited: make(chan struct{})}
	probes := loopback(c.freePort())
	arguments = slices.Concat(deployment.Spec.Template.Spec.Containers[0].Args, arguments, []string{
		fmt.Sprint("--webhook-port=", c.webhookPort), "--metrics-address=" + p.metrics, "--probe-address=" + probes,
	})
	if *profiles != "" {
		p.profiling = loopback(c.freePort())
		arguments = append(arguments, "--profile-address="+p.profiling)
	}
	log, err := os.Create(p.log)
	must.Succeed(c, err)
	defer log.Close()
	command := exec.Command(*program, arguments...)
	command.Env, command.Stderr = append(os.Environ(), "KUBECONFIG="+c.managerKubeconfig()), log
	if err := command.Start(); err != nil {
		c.Fatalf("%v. Run `make build` first.", err)
	}
	p.pid = command.Process.Pid
	running, exit := context.WithCancel(context.Background())
	go func() {
		_ = command.Wait() // Its log says why.
		exit()
		close(p.exited)
	}()
	p.stop = sync.OnceFunc(func() {
		_ = command.Process.Signal(syscall.SIGTERM) // It may have exited.
		<-p.exited
	})
	c.Cleanup(p.stop)

	p.await(func() error {
		if _, err := fetch("http://" + probes + "/readyz"); err != nil {
			return err
		}
		if text, err := p.scrape(); !bytes.Contains(text, []byte("\nstowage_leader 1")) {
			return errors.Join(errors.New("the manager does not lead"), err)
		}
		if len(c.webhooks().Webhooks[0].ClientConfig.CABundle) == 0 {
			return errors.New("the webhooks have no authority")
		}
		return nil
	})
	go wait.Until(func() { _, _ = p.scrape() }, scrapeInterval, running.Done()) // Only for the memory that it takes.
	return p
}

func (c *cluster) managerKubeconfig() string {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: operatorNamespace, Name: release}}
	token := authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
	must.Succeed(c, c.admin.SubResource("token").Create(c.Context(), account, &token))
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{release: {Server: c.config.Host, CertificateAuthorityData: c.config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{release: {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{release: {Cluster: release, AuthInfo: release}},
		CurrentContext: release,
	})
	must.Succeed(c, err)
	return c.file("kubeconfig", text)
}

// await gives up at once if the manager is gone.
func (p *process) await(check func() error) {
	p.Helper()
	p.cluster.await(func() error {
		select {
		case <-p.exited:
			log, _ := os.ReadFile(p.log)
			p.Fatalf("The manager has exited. Its log ends:\n%s", log[max(0, len(log)-4000):])
		default:
		}
		return check()
	})
}

func (p *process) scrape() ([]byte, error) { return fetch("http://" + p.metrics + "/metrics") }

// peakMiB is the most that the process has had resident, its program included.
func (p *process) peakMiB() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	must.Succeed(p, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kiB float64
	_, err = fmt.Sscan(line, &kiB)
	must.Succeed(p, err)
	return kiB / 1024
}

// reportMemory returns the peak. The heap is what the last collection left, and so shows a change at any number of sets.
func (p *process) reportMemory(stage string) float64 {
	peak := p.report(p.peakMiB(), "MiB/"+stage)
	text, err := p.scrape()
	must.Succeed(p, err)
	p.report(p.sum(text, "go_gc_heap_live_bytes", "")/(1<<20), "MiB-of-heap/"+stage)
	return peak
}

// effort is what the manager has done since it started, by its own metrics.
type effort struct{ cpuSeconds, allocatedBytes, reads, policyPasses float64 }

func (p *process) effort() effort {
	text, err := p.scrape()
	must.Succeed(p, err)
	return effort{
		cpuSeconds:     p.sum(text, "process_cpu_seconds_total", ""),
		allocatedBytes: p.sum(text, "go_memstats_alloc_bytes_total", ""),
		reads:          p.sum(text, "rest_client_requests_total", http.MethodGet),
		policyPasses:   p.sum(text, "controller_runtime_reconcile_total", "volumepolicy"),
	}
}

// sum adds up the series of a counter or a gauge, or those that have a label with this value.
func (c *cluster) sum(metrics []byte, name, labelValue string) float64 {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(metrics))
	must.Succeed(c, err)
	sum := 0.0
	for _, series := range families[name].GetMetric() {
		matches := labelValue == ""
		for _, label := range series.GetLabel() {
			matches = matches || label.GetValue() == labelValue
		}
		if matches {
			sum += series.GetCounter().GetValue() + series.GetGauge().GetValue()
		}
	}
	return sum
}

// profile saves profiles of the CPU, which pprof can merge, until the function that it returns adds one of the heap.
func (p *process) profile(stage string) (finish func()) {
	if p.profiling == "" {
		return func() {}
	}
	save := func(kind, query string) error {
		profile, err := fetch("http://" + p.profiling + "/debug/pprof/" + query)
		return errors.Join(err, os.WriteFile(filepath.Join(*profiles, stage+"."+kind), profile, 0o600))
	}
	running, stop := context.WithCancel(p.Context())
	saved := make(chan error, 1)
	go func() {
		var err error
		for i := 0; err == nil && running.Err() == nil; i++ {
			err = save(fmt.Sprint(i, ".cpu"), "profile?seconds=5")
		}
		saved <- err
	}()
	return func() {
		stop()
		must.Succeed(p, errors.Join(<-saved, save("heap", "heap?gc=1")))
	}
}

func fetch(url string) ([]byte, error) { return bodyOf(http.Get(url)) }

func bodyOf(response *http.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %s", response.Request.URL, response.Status, body)
	}
	return body, err
}
