// Package contract owns what the operator and the agent in an etcd pod agree on. An operator has to work with the agents
// of earlier releases, so nothing here may change its meaning. It imports nothing of Kubernetes or etcd.
package contract

// The ports of a pod.
const (
	ClientPort  = 2379
	PeerPort    = 2380
	MetricsPort = 2381
	AgentPort   = 2382
)
