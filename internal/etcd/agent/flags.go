package agent

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/workload/agentapi"
)

// quota is zero if the user has set one.
func (o Options) quota(filesystem int64, files contract.Files) int64 {
	if o.setting("quota-backend-bytes") != "" {
		return 0
	}
	return contract.Quota(usable(filesystem, files))
}

// usable is less than the filesystem where that is shared, as a node's is.
func usable(filesystem int64, files contract.Files) int64 {
	if size, err := strconv.ParseInt(string(files.Size), 10, 64); err == nil && size > 0 {
		return min(filesystem, size)
	}
	return filesystem
}

func (o Options) setting(name string) string {
	for _, flag := range o.Settings {
		if value, found := strings.CutPrefix(flag, "--"+name+"="); found {
			return value
		}
	}
	return ""
}

// flags has the defaults, the user's settings and Stowage's own in that order, as the last of a name counts.
func (a *agent) flags(order contract.Order, settings startSettings) []string {
	defaults := []string{"--auto-compaction-retention=5m"}
	if a.setting("auto-compaction-mode") == "revision" {
		defaults = []string{"--auto-compaction-retention=10000"}
	}
	if settings.small {
		defaults = append(defaults, "--max-wals=1", "--snapshot-count=1000")
	}
	own := []string{
		"--name=" + a.Member, "--data-dir=" + a.volume.data(),
		"--listen-client-urls=" + agentapi.URL(a.TLS, a.Listen, contract.ClientPort),
		"--listen-peer-urls=" + agentapi.URL(a.TLS, a.Listen, contract.PeerPort),
		"--listen-metrics-urls=" + agentapi.URL(false, a.Listen, contract.MetricsPort),
		"--advertise-client-urls=" + agentapi.URL(a.TLS, a.Host, contract.ClientPort),
		"--initial-advertise-peer-urls=" + agentapi.URL(a.TLS, a.Host, contract.PeerPort),
	}
	if settings.quota > 0 {
		own = append(own, fmt.Sprint("--quota-backend-bytes=", settings.quota))
	}
	if order.Action == contract.Found {
		own = append(own, "--initial-cluster-state=new", "--initial-cluster-token="+order.Token)
	} else {
		own = append(own, "--initial-cluster-state=existing")
	}
	if order.Peers != "" {
		own = append(own, "--initial-cluster="+order.Peers)
	}
	if a.volume.Recovering {
		own = append(own, "--force-new-cluster")
	}
	return slices.Concat(defaults, a.Settings, own, a.tlsFlags())
}

func (o Options) tlsFlags() []string {
	if !o.TLS {
		return nil
	}
	// A peer proves itself by its certificate. To match its address with DNS too would shut a new pod out for as long
	// as any cache has the old one.
	flags := []string{"--peer-skip-client-san-verification"}
	for _, prefix := range []string{"--", "--peer-"} {
		flags = append(flags, prefix+"client-cert-auth",
			prefix+"cert-file="+filepath.Join(o.Files, agentapi.CertificateFile),
			prefix+"key-file="+filepath.Join(o.Files, agentapi.KeyFile),
			prefix+"trusted-ca-file="+filepath.Join(o.Files, agentapi.AuthorityFile))
	}
	return flags
}
