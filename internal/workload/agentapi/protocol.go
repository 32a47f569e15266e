// Package agentapi owns how the operator and the agent in a workload's pod talk: typed requests over HTTP, with both
// their client and their server, and the files of a mounted Secret. Each workload's package contract lists its own.
// A pod keeps its agent when the operator is upgraded, so what is sent never changes. It imports nothing of Kubernetes.
package agentapi

import (
	"io"
	"time"
)

// ReadyPath is for a kubelet's readiness probe, which comes with no certificate.
const ReadyPath = "/ready"

// Protocol is what differs between the agents of the workloads.
type Protocol struct {
	Port        int
	DialTimeout time.Duration
	// MaxMessage is the most that either end reads of a body other than an Upload, in bytes.
	MaxMessage int64
	// Errors are sent as their status alone, so that errors.Is finds them at the other end.
	Errors map[int]error
	// FailureStatus is sent with the text of any other error.
	FailureStatus int
}

// Endpoint is one kind of request. Both types are sent as JSON, except None, Upload, and url.Values, which is the query.
type Endpoint[Request, Reply any] struct{ Method, Path string }

// None is a request or a reply with no body.
type None struct{}

// Upload is a request of any size. Its name follows the endpoint's path, which ends in a slash.
type Upload struct {
	Name    string
	Content io.Reader
}
