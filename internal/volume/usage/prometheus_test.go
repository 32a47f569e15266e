package usage

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	promql "github.com/prometheus/common/model"

	"stowage.dev/stowage/internal/volume/autosize"
	"stowage.dev/stowage/internal/volume/model"
)

const password = "s3cret"

func askPrometheus(t *testing.T, handler http.HandlerFunc) *Monitor {
	server := serveTLS(t, handler)
	address := strings.Replace(server.URL, "://", "://stowage:"+password+"@", 1) + "/prefix?key=" + password
	return monitorOf(t, Config{PrometheusURL: address, CAFile: inFile(t, authorityOf(server))}, clusterWith(nil))
}

// seriesOf is one node's figures of the claim data, as a query at now returns them.
func seriesOf(node promql.LabelValue, now time.Time, age time.Duration, used float64) promql.Vector {
	series := func(label promql.LabelName, name promql.LabelValue, value float64) *promql.Sample {
		return &promql.Sample{
			Metric:    promql.Metric{label: name, "namespace": "shop", "persistentvolumeclaim": "data", "node": node},
			Timestamp: promql.TimeFromUnixNano(now.UnixNano()), Value: promql.SampleValue(value),
		}
	}
	return promql.Vector{
		series(scrapeTime, "true", float64(now.Add(-age).UnixMilli())/1000),
		series(promql.MetricNameLabel, capacityBytes, 1000),
		series(promql.MetricNameLabel, usedBytes, used),
		series(promql.MetricNameLabel, availableBytes, 950-used),
		series(promql.MetricNameLabel, usedInodes, used/10),
		series(promql.MetricNameLabel, freeInodes, 100-used/10),
	}
}

func answering(vector promql.Vector) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password || r.URL.Path != "/prefix/api/v1/query" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		result, _ := json.Marshal(vector)
		fmt.Fprintf(w, `{"status": "success", "data": {"resultType": "vector", "result": %s}}`, result)
	}
}

func TestTheNewestWholeScrapeWins(t *testing.T) {
	now := time.Now().Truncate(time.Millisecond)
	vector := slices.Concat(
		seriesOf("old", now, 4*time.Minute, 300),
		seriesOf("newest", now, time.Minute, 200),
		seriesOf("partial", now, time.Second, 400)[:3],
		seriesOf("nan", now, time.Second, math.NaN()),
		seriesOf("older", now, 2*time.Minute, 500),
	)
	got := firstReadings(t, askPrometheus(t, func(w http.ResponseWriter, r *http.Request) {
		for _, series := range vector {
			series.Timestamp = promql.Now()
		}
		answering(vector)(w, r)
	})).Samples
	want := model.Sample{Lag: 2 * time.Minute, Capacity: 1000, Used: 200, Available: 750, UsedInodes: 20, FreeInodes: 80}
	if len(got) != 1 || figures(got[0]) != want || !got[0].Time.Equal(now.Add(-time.Minute)) {
		t.Errorf("got %+v, want %+v a minute before %s", got, want, now)
	}
}

func TestAPrometheusWithAnotherClock(t *testing.T) {
	before := time.Now()
	vector := seriesOf("a", before.Add(time.Hour), 10*time.Minute, 1)
	got := firstReadings(t, askPrometheus(t, answering(vector))).Samples[0].Time.Add(10 * time.Minute)
	if got.Before(before.Add(-time.Second)) || got.After(time.Now()) {
		t.Errorf("the sample is off by %s", got.Sub(before))
	}
}

func TestAQueryNamesOnlyWatchedNamespacesAndQuotesText(t *testing.T) {
	queries := make(chan string, 1)
	server := serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the cluster's token was sent to Prometheus")
		}
		queries <- r.FormValue("query")
		hang(w, r)
	})
	m := monitorOf(t, Config{PrometheusURL: server.URL, InsecureSkipVerify: true, PrometheusLabels: map[string]string{"cluster": "a\"} or {b=\"\\\n"}}, clusterWith(nil))
	for _, namespace := range []string{"shop", "a.b", "gone"} {
		policy := db
		policy.Namespace = namespace
		if m.Watch(policy, []autosize.Mount{on("a", "data"), on("b", "other")}); namespace == "gone" {
			m.Watch(policy, nil)
		}
	}
	start(t, m)
	want := `namespace=~"a\\.b|shop",cluster="a\"} or {b=\"\\\n"}`
	if query := <-queries; strings.Count(query, want) != 2 {
		t.Errorf("both selectors of %s must end with %s", query, want)
	}
}

func TestPrometheusProblemsHideThePassword(t *testing.T) {
	for problem, handler := range map[string]http.HandlerFunc{
		"client error: 401": status(http.StatusUnauthorized),
		"fails to run":      status(http.StatusServiceUnavailable),
		"is not statistics": body([]byte("<html>")),
		"cannot reach":      hangUp,
	} {
		t.Run(problem, func(t *testing.T) {
			monitor := askPrometheus(t, handler)
			_, err := monitor.reader.read(t.Context(), place{}, []string{"shop"})
			readings := firstReadings(t, monitor)
			expectProblem(t, readings, problem)
			if shown := readings.Problem + withoutURL(err).Error(); strings.Contains(shown, password) {
				t.Errorf("the password is in %q", shown)
			}
		})
	}
}
