package workload

import (
	"time"

	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Operator is what every workload's controller works with.
type Operator struct {
	// Client caches Stowage's own kinds, and Owned the objects that have the cluster label.
	Client     client.Client
	Owned      cache.Cache
	Live       client.Reader
	Events     events.EventRecorder
	AgentImage string
	// Namespace is the operator's own.
	Namespace string
	// HostNetwork means that its pod is on the node's network.
	HostNetwork bool
	// Clock is nil for the real time.
	Clock func() time.Time
}

// Now is the time by which a controller paces its steps.
func (o Operator) Now() time.Time {
	if o.Clock == nil {
		return time.Now()
	}
	return o.Clock()
}

// view reads from the caches, or else from the API server.
func (o Operator) view(live bool, pace Pace) View {
	view := View{
		Kinds: o.Client, Owned: o.Owned, Cache: o.Owned, Live: o.Live, Now: o.Now(), Pace: pace,
		AgentImage: o.AgentImage, operatorNamespace: o.Namespace, hostNetwork: o.HostNetwork,
	}
	if live {
		view.Kinds, view.Owned = o.Live, o.Live
	}
	return view
}
