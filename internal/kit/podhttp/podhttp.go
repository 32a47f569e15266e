// Package podhttp owns the operator's requests to the agents in pods. A user's image decides what answers, so a request
// reaches the given address and no other, reads little, and leaves nothing open.
package podhttp

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"time"
)

const maxHeader = 8 << 10

// Route is how to reach one kind of agent.
type Route struct {
	// TLS is nil for plain HTTP.
	TLS         *tls.Config
	DialTimeout time.Duration
	// MaxAnswer is the most that is read of a body, in bytes.
	MaxAnswer int64
}

// Send uses a bare transport, which has no proxy and follows no redirect. The request's context bounds its time.
func (r Route) Send(request *http.Request) (status int, answer []byte, err error) {
	transport := &http.Transport{
		TLSClientConfig: r.TLS, DialContext: (&net.Dialer{Timeout: r.DialTimeout}).DialContext,
		DisableKeepAlives: true, MaxResponseHeaderBytes: maxHeader,
	}
	// A handshake outlives its request, and would wait for a silent peer for ever.
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(io.LimitReader(response.Body, r.MaxAnswer))
	return response.StatusCode, answer, err
}
