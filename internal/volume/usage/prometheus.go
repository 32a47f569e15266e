package usage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	promapi "github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	promql "github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/volume/model"
)

// kubeletCache is the longest that a kubelet serves one measurement by default: its period, and as much again of jitter.
const kubeletCache = 2 * time.Minute

const (
	capacityBytes  = "kubelet_volume_stats_capacity_bytes"
	usedBytes      = "kubelet_volume_stats_used_bytes"
	availableBytes = "kubelet_volume_stats_available_bytes"
	usedInodes     = "kubelet_volume_stats_inodes_used"
	freeInodes     = "kubelet_volume_stats_inodes_free"
	// scrapeTime is the label of the series that the query adds, and the name of their figure.
	scrapeTime = "stowage_scrape_time"
)

// prometheus asks one server for what it has scraped from the kubelets.
type prometheus struct {
	api promv1.API
	// matchers are the configured labels in PromQL, each after a comma.
	matchers string
}

func newPrometheus(config Config) (*prometheus, error) {
	// The parser's error would quote the password.
	if address, err := url.Parse(config.PrometheusURL); err != nil || address.Hostname() == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return nil, errors.New("the URL of Prometheus must be like http://prometheus.monitoring:9090, with any password percent-encoded")
	}
	p := &prometheus{}
	for _, name := range slices.Sorted(maps.Keys(config.PrometheusLabels)) {
		if !promql.LegacyValidation.IsValidLabelName(name) {
			return nil, fmt.Errorf("%q is not the name of a Prometheus label", name)
		}
		p.matchers += fmt.Sprintf(",%s=%q", name, config.PrometheusLabels[name])
	}
	transport, err := newClient(trust{caFile: config.CAFile, skipVerify: config.InsecureSkipVerify})
	if err != nil {
		return nil, err
	}
	client, err := promapi.NewClient(promapi.Config{Address: config.PrometheusURL, Client: transport})
	p.api = promv1.NewAPI(client)
	return p, err
}

func (p *prometheus) endpoint(place) place { return place{} }

// query asks for the figures and the time of their scrape together, so that both are of one scrape.
func (p *prometheus) query(namespaces []string) string {
	var patterns []string
	for _, namespace := range namespaces {
		patterns = append(patterns, regexp.QuoteMeta(namespace))
	}
	names := strings.Join([]string{capacityBytes, usedBytes, availableBytes, usedInodes, freeInodes}, "|")
	matchers := fmt.Sprintf("namespace=~%q%s", strings.Join(patterns, "|"), p.matchers)
	return fmt.Sprintf(`{__name__=~%q,%s} or label_replace(timestamp(%s{%s}), %q, "true", "namespace", ".*")`,
		names, matchers, usedBytes, matchers, scrapeTime)
}

func (p *prometheus) read(ctx context.Context, _ place, namespaces []string) (measurements, error) {
	clock := exchange{sent: time.Now()}
	// With no time given, the server evaluates at its own present, and so tells it.
	answer, _, err := p.api.Query(ctx, p.query(namespaces), time.Time{})
	if err != nil {
		return nil, err
	}
	clock.answered = time.Now()
	vector, ok := answer.(promql.Vector)
	if !ok {
		return nil, fmt.Errorf("the answer is a %T, not a vector", answer)
	}
	if len(vector) > 0 {
		clock.theirs = vector[0].Timestamp.Time()
	}
	found := measurements{}
	scrapes := scrapesOf(vector)
	// In order, so that the same one wins each tie.
	for _, labels := range slices.Sorted(maps.Keys(scrapes)) {
		if next, whole := scrapes[labels].measurement(clock); whole {
			found.offer(scrapes[labels].claim, next)
		}
	}
	return found, nil
}

// scrape is what one target last said of one claim. Several nodes, or the replicas of a Prometheus, each have their own.
type scrape struct {
	claim   types.NamespacedName
	figures map[promql.LabelValue]float64
}

func scrapesOf(vector promql.Vector) map[promql.Fingerprint]scrape {
	scrapes := map[promql.Fingerprint]scrape{}
	for _, series := range vector {
		name := series.Metric[promql.MetricNameLabel]
		if series.Metric[scrapeTime] != "" {
			name = scrapeTime
		}
		delete(series.Metric, promql.MetricNameLabel)
		delete(series.Metric, scrapeTime)
		labels := series.Metric.Fingerprint()
		if _, found := scrapes[labels]; !found {
			claim := types.NamespacedName{Namespace: string(series.Metric["namespace"]), Name: string(series.Metric["persistentvolumeclaim"])}
			scrapes[labels] = scrape{claim: claim, figures: map[promql.LabelValue]float64{}}
		}
		// NaN fails this too.
		if value := float64(series.Value); value >= 0 && value < math.MaxInt64 {
			scrapes[labels].figures[name] = value
		}
	}
	return scrapes
}

func (s scrape) has(names ...promql.LabelValue) bool {
	for _, name := range names {
		if _, found := s.figures[name]; !found {
			return false
		}
	}
	return true
}

func (s scrape) measurement(clock exchange) (measurement, bool) {
	stamp := time.UnixMilli(int64(math.Round(s.figures[scrapeTime] * 1000)))
	sample := model.Sample{
		Time: clock.ours(stamp), Lag: kubeletCache,
		Capacity: int64(s.figures[capacityBytes]), Used: int64(s.figures[usedBytes]), Available: int64(s.figures[availableBytes]),
	}
	if s.has(usedInodes, freeInodes) {
		sample.UsedInodes, sample.FreeInodes = int64(s.figures[usedInodes]), int64(s.figures[freeInodes])
	}
	return measurement{sample, stamp}, s.has(scrapeTime, capacityBytes, usedBytes, availableBytes)
}

// explain never names the address: a policy's status is read by tenants.
func (p *prometheus) explain(_ place, err error) string {
	const address = "the address in the chart value usage.prometheus.url"
	failure, answered := errors.AsType[*promv1.Error](err)
	switch {
	case !answered || failure.Type == promv1.ErrBadResponse:
		return explainTransport("Prometheus", address, err)
	case failure.Type == promv1.ErrClient:
		// For this type the client writes the message itself, from the status code.
		return fmt.Sprintf("Prometheus refuses the query (%s). Check the path, the user and the password of %s.", failure.Msg, address)
	}
	return "Prometheus fails to run the query. `kubectl logs --tail=-1 -l app.kubernetes.io/name=stowage`, in Stowage's namespace, has its error. " +
		"To ask the kubelets instead, remove the chart value usage.prometheus.url."
}
