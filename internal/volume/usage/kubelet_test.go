package usage

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"stowage.dev/stowage/internal/volume/autosize"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/test/must"
)

const loopback = "127.0.0.1"

var onLoopback = []autosize.Mount{{Claim: "data", Node: "a", HostIP: loopback}}

func serveTLS(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func portOf(server *httptest.Server) uint16 {
	return uint16(server.Listener.Addr().(*net.TCPAddr).Port)
}

func authorityOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func otherAuthority(t *testing.T) []byte {
	certificate, _, err := cert.GenerateSelfSignedCertKey("other", nil, nil)
	must.Succeed(t, err)
	return certificate
}

func inFile(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	must.Succeed(t, os.WriteFile(path, content, 0o600))
	return path
}

func clusterWith(authority []byte) *rest.Config {
	return &rest.Config{BearerToken: "token", TLSClientConfig: rest.TLSClientConfig{CAData: authority}}
}

func monitorOf(t *testing.T, config Config, cluster *rest.Config) *Monitor {
	t.Helper()
	monitor, err := New(config, cluster)
	must.Succeed(t, err)
	return monitor
}

// firstReadings waits for the first answer about the claim data, or the first problem.
func firstReadings(t *testing.T, monitor *Monitor) autosize.Readings {
	m := start(t, monitor)
	m.Watch(db, onLoopback)
	m.next()
	return m.Watch(db, onLoopback)["data"]
}

func askKubelet(t *testing.T, handler http.HandlerFunc) *Monitor {
	server := serveTLS(t, handler)
	return monitorOf(t, Config{KubeletPort: portOf(server)}, clusterWith(authorityOf(server)))
}

func volume(claim string, at time.Time, used uint64) stats.VolumeStats {
	return stats.VolumeStats{PVCRef: &stats.PVCReference{Namespace: "shop", Name: claim}, FsStats: stats.FsStats{
		Time: metav1.NewTime(at), CapacityBytes: new(uint64(1000)), UsedBytes: &used, AvailableBytes: new(950 - used),
		InodesUsed: new(uint64(7)), InodesFree: new(uint64(93)),
	}}
}

func summaryOf(volumes ...stats.VolumeStats) *stats.Summary {
	var summary stats.Summary
	for _, volume := range volumes {
		summary.Pods = append(summary.Pods, stats.PodStats{VolumeStats: []stats.VolumeStats{volume}})
	}
	return &summary
}

func kubelet(volumes ...stats.VolumeStats) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer token":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path != "/stats/summary":
			w.WriteHeader(http.StatusNotFound)
		default:
			_ = json.NewEncoder(w).Encode(summaryOf(volumes...))
		}
	}
}

func expectProblem(t *testing.T, readings autosize.Readings, part string) {
	t.Helper()
	if !strings.Contains(readings.Problem, part) || len(readings.Samples) > 0 {
		t.Fatalf("got %+v, want no sample and a problem with %q", readings, part)
	}
}

func TestKubeletFigures(t *testing.T) {
	at := time.Now().Add(-time.Minute).Truncate(time.Second)
	got := firstReadings(t, askKubelet(t, kubelet(volume("data", at, 100)))).Samples
	want := model.Sample{Capacity: 1000, Used: 100, Available: 850, UsedInodes: 7, FreeInodes: 93}
	if len(got) != 1 || figures(got[0]) != want || !got[0].Time.Equal(at) {
		t.Errorf("got %+v, want %+v at %s", got, want, at)
	}
}

func TestWhichVolumesOfASummaryAreSamples(t *testing.T) {
	edited := func(claim string, edit func(*stats.VolumeStats)) stats.VolumeStats {
		v := volume(claim, epoch, 1)
		edit(&v)
		return v
	}
	found := claimsOf(summaryOf(
		volume("shared", epoch, 1), volume("shared", epoch.Add(time.Minute), 2), volume("shared", epoch.Add(time.Second), 3),
		volume("full", epoch, 950),
		edited("no-inodes", func(v *stats.VolumeStats) { v.InodesFree = nil }),
		edited("empty-dir", func(v *stats.VolumeStats) { v.PVCRef = nil }),
		edited("block", func(v *stats.VolumeStats) { v.UsedBytes, v.AvailableBytes = nil, nil }),
		edited("block-with-zeros", func(v *stats.VolumeStats) { *v.UsedBytes, *v.AvailableBytes = 0, 0 }),
		edited("negative", func(v *stats.VolumeStats) { *v.AvailableBytes = 1 << 63 }),
		edited("timeless", func(v *stats.VolumeStats) { v.Time = metav1.Time{} }),
	), exchange{answered: epoch.Add(time.Hour)})
	if noInodes := found[inShop("no-inodes")]; len(found) != 3 || found[inShop("shared")].Used != 2 ||
		found[inShop("full")].Used != 950 || noInodes.Used != 1 || noInodes.UsedInodes != 0 {
		t.Errorf("got %+v, want the newest of shared, full, and no-inodes without inodes", found)
	}
}

func TestKubeletCertificate(t *testing.T) {
	server := serveTLS(t, kubelet(volume("data", time.Now(), 1)))
	own, other := authorityOf(server), otherAuthority(t)
	inPod := &rest.Config{BearerTokenFile: inFile(t, []byte("token")), TLSClientConfig: rest.TLSClientConfig{CAFile: inFile(t, own)}}
	for name, test := range map[string]struct {
		config  Config
		cluster *rest.Config
		trusted bool
	}{
		"from the cluster's authority":       {Config{}, inPod, true},
		"from another authority":             {Config{}, clusterWith(other), false},
		"from the custom authority":          {Config{CAFile: inFile(t, own)}, clusterWith(other), true},
		"not from the custom authority":      {Config{CAFile: inFile(t, other)}, clusterWith(own), false},
		"checked though the API's is not so": {Config{}, &rest.Config{TLSClientConfig: rest.TLSClientConfig{Insecure: true}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			test.config.KubeletPort = portOf(server)
			if readings := firstReadings(t, monitorOf(t, test.config, test.cluster)); test.trusted {
				expectUsed(t, readings, 1)
			} else {
				expectProblem(t, readings, "usage.kubelet.selfSigned")
				if !readings.ProblemSince.IsZero() {
					t.Error("the problem is given time to pass")
				}
			}
		})
	}
}

func TestARenewedAuthorityNeedsNoRestart(t *testing.T) {
	server := serveTLS(t, kubelet(volume("data", time.Now(), 1)))
	file := inFile(t, otherAuthority(t))
	m := start(t, monitorOf(t, Config{KubeletPort: portOf(server), CAFile: file, Interval: 10 * time.Millisecond}, clusterWith(nil)))
	m.Watch(db, onLoopback)
	m.next()
	expectProblem(t, m.Watch(db, onLoopback)["data"], "not trusted")
	must.Succeed(t, os.Rename(inFile(t, authorityOf(server)), file))
	m.next()
	expectUsed(t, m.Watch(db, onLoopback)["data"], 1)
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func body(content []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) }
}

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestKubeletProblems(t *testing.T) {
	elsewhere := serveTLS(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	for problem, handler := range map[string]http.HandlerFunc{
		"authentication.webhook": status(http.StatusUnauthorized),
		"get on nodes/stats":     status(http.StatusForbidden),
		"status 500":             status(http.StatusInternalServerError),
		"status 302":             http.RedirectHandler(elsewhere.URL, http.StatusFound).ServeHTTP,
		"is not statistics":      body([]byte("<html>")),
		"above 32 MiB":           body(bytes.Repeat([]byte(" "), maxAnswer+1)),
		"cannot reach":           hangUp,
	} {
		t.Run(problem, func(t *testing.T) {
			readings := firstReadings(t, askKubelet(t, handler))
			if expectProblem(t, readings, problem); strings.Contains(readings.Problem, loopback) {
				t.Errorf("the problem quotes the connection: %s", readings.Problem)
			}
		})
	}
	t.Run("timeout", func(t *testing.T) {
		monitor := askKubelet(t, hang)
		monitor.timeout = 50 * time.Millisecond
		expectProblem(t, firstReadings(t, monitor), "No answer came from the kubelet of node a in time")
	})
	t.Run("no address", func(t *testing.T) {
		m, mounts := start(t, askKubelet(t, hang)), []autosize.Mount{on("a", "data")}
		m.Watch(db, mounts)
		m.next()
		expectProblem(t, m.Watch(db, mounts)["data"], "no hostIP")
	})
}

func TestASlowNodeDelaysNoOther(t *testing.T) {
	var requests atomic.Int64
	stuck := make(chan struct{})
	began := time.Now().Add(-time.Hour)
	monitor := askKubelet(t, func(w http.ResponseWriter, r *http.Request) {
		if n := requests.Add(1); n == 1 {
			close(stuck)
			hang(w, r)
		} else {
			kubelet(volume("data", began.Add(time.Duration(n)*time.Second), 1))(w, r)
		}
	})
	monitor.interval, monitor.timeout = 10*time.Millisecond, time.Hour
	m := start(t, monitor)
	m.Watch(cache, []autosize.Mount{{Claim: "other", Node: "slow", HostIP: loopback}})
	<-stuck
	for len(m.Watch(db, onLoopback)["data"].Samples) < 3 {
		if policy := m.next(); policy != db {
			t.Fatalf("%s is enqueued, though its node has not answered", policy)
		}
	}
}

func TestAKubeletWithAnotherClock(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		before := time.Now()
		got := firstReadings(t, askKubelet(t, func(w http.ResponseWriter, r *http.Request) {
			theirs := time.Now().Add(skew)
			w.Header().Set("Date", theirs.UTC().Format(http.TimeFormat))
			kubelet(volume("data", theirs.Add(-10*time.Minute), 1))(w, r)
		})).Samples[0].Time.Add(10 * time.Minute)
		if got.Before(before.Add(-time.Second)) || got.After(time.Now()) {
			t.Errorf("with a skew of %s the sample is off by %s", skew, got.Sub(before))
		}
	}
}

func TestWhenTimesAreCorrected(t *testing.T) {
	at := func(seconds int) time.Time { return epoch.Add(time.Duration(seconds) * time.Second) }
	for name, test := range map[string]struct {
		clock       exchange
		stamp, want time.Time
	}{
		"within the tolerance": {exchange{at(60), at(60), at(62)}, at(10), at(10)},
		"ahead":                {exchange{at(60), at(60), at(63)}, at(10), at(7)},
		"behind":               {exchange{at(60), at(60), at(57)}, at(10), at(13)},
		"a slow answer":        {exchange{at(50), at(60), at(51)}, at(10), at(10)},
		"no date":              {exchange{at(60), at(60), time.Time{}}, at(10), at(10)},
		"from the future":      {exchange{at(60), at(60), at(60)}, at(600), at(60)},
	} {
		if got := test.clock.ours(test.stamp); !got.Equal(test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
