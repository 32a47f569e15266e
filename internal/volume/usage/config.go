package usage

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Defaults of a Config.
const (
	DefaultInterval    = 10 * time.Second
	DefaultKubeletPort = 10250
)

// Config says where use comes from. The zero value asks the kubelets, and trusts the cluster's authority.
type Config struct {
	// Interval is how often each source is asked.
	Interval    time.Duration
	KubeletPort uint16
	// PrometheusURL, if set, is asked in place of the kubelets.
	PrometheusURL string
	// PrometheusLabels pick this cluster's series in a store that several clusters share.
	PrometheusLabels map[string]string
	// CAFile holds the authorities that sign the source's certificate. It is read for each new connection.
	CAFile string
	// InsecureSkipVerify accepts any certificate. Kubelets then get a token that can only read statistics.
	InsecureSkipVerify bool
	// Namespace has the ServiceAccount of that token.
	Namespace string
}

// New returns a monitor that asks nothing until it is started. The cluster's config gives the token and the authority
// for the kubelets.
func New(config Config, cluster *rest.Config) (*Monitor, error) {
	switch {
	case config.Interval < 0:
		return nil, fmt.Errorf("the interval for reading usage is %s, and must be above zero", config.Interval)
	case config.CAFile != "" && config.InsecureSkipVerify:
		return nil, errors.New("a CA for the kubelets or Prometheus has no effect if the check is skipped: set only one of them")
	case config.PrometheusURL == "" && len(config.PrometheusLabels) > 0:
		return nil, errors.New("labels to match in Prometheus need its URL")
	}
	reader, err := config.reader(cluster)
	if err != nil {
		return nil, err
	}
	return newMonitor(reader, cmp.Or(config.Interval, DefaultInterval)), nil
}

func (c Config) reader(cluster *rest.Config) (reader, error) {
	if c.PrometheusURL != "" {
		return newPrometheus(c)
	}
	return newKubelets(c, cluster)
}

func newMonitor(reader reader, interval time.Duration) *Monitor {
	return &Monitor{
		reader:   reader,
		interval: interval,
		timeout:  answerTimeout,
		changed:  make(chan struct{}, 1),
		watched:  map[types.NamespacedName][]string{},
		claims:   map[types.NamespacedName]*claim{},
		pollers:  map[place]*poller{},
	}
}
