package cluster

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	promapi "github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/test/must"
)

const (
	// controlPlane is the address at which pods reach the tests' own network.
	controlPlane      = "10.200.0.1"
	prometheusAddress = controlPlane + ":9090"
	// PrometheusURL is where Prometheus serves once it is started.
	PrometheusURL = "https://" + prometheusAddress
)

// prometheusConfig scrapes each kubelet twice, as a pair of servers would, and the operator as its ServiceMonitor asks.
const prometheusConfig = `
global: {scrape_interval: 3s}
scrape_configs:
  - job_name: kubelet
    scheme: https
    tls_config: {ca_file: cluster-ca.crt, cert_file: client.crt, key_file: client.key}
    static_configs:
      - {targets: [%[1]s], labels: {cluster: %[2]q, replica: a}}
      - {targets: [%[1]s], labels: {cluster: %[2]q, replica: b}}
  - job_name: stowage
    honor_labels: true
    static_configs: [%[3]s]
`

// Prometheus is a real server in the lab's network.
type Prometheus struct {
	// Certificate is the server's, and its authority's, in PEM.
	Certificate []byte

	t   testing.TB
	key []byte
	api promv1.API
}

// NewPrometheus prepares a server, so that the operator can be pointed at it before it starts.
func NewPrometheus(t testing.TB) *Prometheus {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey(controlPlane, nil, nil)
	must.Succeed(t, err)
	roots, err := cert.NewPoolFromBytes(certificate)
	must.Succeed(t, err)
	asker, err := promapi.NewClient(promapi.Config{Address: PrometheusURL, RoundTripper: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}})
	must.Succeed(t, err)
	return &Prometheus{Certificate: certificate, t: t, key: key, api: promv1.NewAPI(asker)}
}

// Start scrapes the operator's present pods, and the kubelets with a label cluster, until the test ends.
func (p *Prometheus) Start(clusterLabel string) {
	p.t.Helper()
	folder := p.t.TempDir()
	for name, content := range map[string][]byte{
		"prometheus.yml": fmt.Appendf(nil, prometheusConfig, p.kubelets(), clusterLabel, p.operators()),
		"web.yml":        []byte("tls_server_config: {cert_file: server.crt, key_file: server.key}"),
		"server.crt":     p.Certificate, "server.key": p.key,
		"cluster-ca.crt": config.CAData, "client.crt": config.CertData, "client.key": config.KeyData,
	} {
		must.Succeed(p.t, os.WriteFile(filepath.Join(folder, name), content, 0o600))
	}
	server := exec.CommandContext(p.t.Context(), "prometheus", "--config.file=prometheus.yml", "--web.config.file=web.yml",
		"--web.listen-address="+prometheusAddress, "--storage.tsdb.path=data", "--log.level=warn")
	server.Dir, server.Stderr = folder, p.t.Output()
	must.Succeed(p.t, server.Start())
	p.t.Cleanup(func() { _ = server.Wait() })
}

func (p *Prometheus) kubelets() string {
	var nodes corev1.NodeList
	must.Succeed(p.t, api.List(p.t.Context(), &nodes))
	var targets []string
	for _, node := range nodes.Items {
		internal := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
		targets = append(targets, fmt.Sprintf(`"%s:%d"`, node.Status.Addresses[internal].Address, node.Status.DaemonEndpoints.KubeletEndpoint.Port))
	}
	return strings.Join(targets, ", ")
}

func (p *Prometheus) operators() string {
	var endpoints discoveryv1.EndpointSliceList
	must.Succeed(p.t, api.List(p.t.Context(), &endpoints, client.InNamespace(OperatorNamespace), client.MatchingLabels{discoveryv1.LabelServiceName: operatorKey.Name}))
	var groups []string
	for _, slice := range endpoints.Items {
		for _, port := range slice.Ports {
			for _, endpoint := range slice.Endpoints {
				if *port.Name == "metrics" {
					groups = append(groups, fmt.Sprintf(`{targets: ["%s:%d"], labels: {namespace: %s, pod: %s}}`,
						endpoint.Addresses[0], *port.Port, OperatorNamespace, endpoint.TargetRef.Name))
				}
			}
		}
	}
	return strings.Join(groups, ", ")
}

// Await waits until a query returns data.
func (p *Prometheus) Await(query string) model.Vector {
	p.t.Helper()
	var found model.Vector
	Eventually(p.t, func() error {
		answer, _, err := p.api.Query(p.t.Context(), query, time.Time{})
		if failure, answered := errors.AsType[*promv1.Error](err); answered && failure.Type == promv1.ErrBadData {
			p.t.Fatalf("%s: %v", query, err)
		}
		if found, _ = answer.(model.Vector); len(found) == 0 {
			return errors.Join(fmt.Errorf("no data for %s", query), err)
		}
		return nil
	})
	return found
}
