package agentapi

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
)

const maxReplyHeader = 8 << 10

// Client reaches one agent. A user's image decides what answers, so a request goes to the given address and no other,
// reads little, and leaves nothing open.
type Client struct {
	Protocol
	// Prefix comes before every path.
	Host, Prefix string
	// TLS is nil for plain HTTP.
	TLS *tls.Config
}

// URL is that of a port.
func URL(secure bool, host string, port int) string {
	scheme := "http://"
	if secure {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(host, strconv.Itoa(port))
}

// Call makes the request. The context bounds its time.
func (e Endpoint[Request, Reply]) Call(ctx context.Context, c Client, request Request) (*Reply, error) {
	reply := new(Reply)
	if err := c.call(ctx, e.Method, e.Path, request, reply); err != nil {
		return nil, err
	}
	return reply, nil
}

// Send is Call for a caller that has no use for the reply.
func (e Endpoint[Request, Reply]) Send(ctx context.Context, c Client, request Request) error {
	return c.call(ctx, e.Method, e.Path, request, &None{})
}

func (c Client) call(ctx context.Context, method, path string, request, reply any) error {
	var body io.Reader
	switch request := request.(type) {
	case None:
	case url.Values:
		path += "?" + request.Encode()
	case Upload:
		path, body = path+url.PathEscape(request.Name), request.Content
	default:
		text, err := json.Marshal(request)
		if err != nil {
			return err
		}
		body = bytes.NewReader(text)
	}
	status, text, err := c.roundTrip(ctx, method, path, body)
	switch _, none := reply.(*None); {
	case err != nil:
		return err
	case status != http.StatusOK:
		return cmp.Or(c.Errors[status], fmt.Errorf("the agent refuses: %s", cmp.Or(string(bytes.TrimSpace(text)), http.StatusText(status))))
	case none:
		return nil
	}
	return json.Unmarshal(text, reply)
}

// roundTrip uses a bare transport, which has no proxy and follows no redirect.
func (c Client) roundTrip(ctx context.Context, method, path string, body io.Reader) (status int, text []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, method, URL(c.TLS != nil, c.Host, c.Port)+c.Prefix+path, body)
	if err != nil {
		return 0, nil, err
	}
	transport := &http.Transport{
		TLSClientConfig: c.TLS, DialContext: (&net.Dialer{Timeout: c.DialTimeout}).DialContext,
		DisableKeepAlives: true, MaxResponseHeaderBytes: maxReplyHeader,
	}
	// A handshake outlives its request, and would wait for a silent peer for ever.
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	text, err = io.ReadAll(io.LimitReader(response.Body, c.MaxMessage))
	return response.StatusCode, text, err
}
