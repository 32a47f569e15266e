package agentapi

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// silenceTimeout closes a connection on which no request comes.
const silenceTimeout = 10 * time.Second

// Server is an agent's end.
type Server struct {
	Protocol
	// Host is the address to listen on, or empty for all. Prefix comes before the path of every Endpoint.
	Host, Prefix string
	// TLS is nil for plain HTTP. It is called for each connection, as certificates are renewed in place. Its config has to
	// refuse a client's certificate that it does not trust. The server refuses a request that comes with none.
	TLS func() (*tls.Config, error)
	// Ready answers ReadyPath, if the pod's probe goes to the agent.
	Ready func(context.Context) bool
	Log   *slog.Logger

	routes http.ServeMux
}

// Handle has a server answer the request.
func (e Endpoint[Request, Reply]) Handle(s *Server, answer func(context.Context, Request) (Reply, error)) {
	s.handle(e.Method, e.Path, func(r *http.Request) (any, error) {
		var request Request
		if err := s.decode(r, &request); err != nil {
			return nil, err
		}
		return answer(r.Context(), request)
	})
}

func (s *Server) handle(method, path string, answer func(*http.Request) (any, error)) {
	if path[len(path)-1] == '/' {
		path += "{name}"
	}
	s.routes.HandleFunc(method+" "+s.Prefix+path, func(w http.ResponseWriter, r *http.Request) {
		if s.TLS != nil && len(r.TLS.PeerCertificates) == 0 {
			http.Error(w, "a client certificate is needed", http.StatusUnauthorized)
		} else if reply, err := answer(r); err != nil {
			s.fail(w, err)
		} else if _, none := reply.(None); !none {
			_ = json.NewEncoder(w).Encode(reply) // Whoever asked has gone.
		}
	})
}

func (s *Server) decode(r *http.Request, request any) error {
	switch request := request.(type) {
	case *None:
	case *url.Values:
		*request = r.URL.Query()
	case *Upload:
		*request = Upload{Name: r.PathValue("name"), Content: r.Body}
	default:
		return json.NewDecoder(io.LimitReader(r.Body, s.MaxMessage)).Decode(request)
	}
	return nil
}

func (s *Server) fail(w http.ResponseWriter, err error) {
	for status, known := range s.Errors {
		if errors.Is(err, known) {
			w.WriteHeader(status)
			return
		}
	}
	http.Error(w, err.Error(), s.FailureStatus)
}

// ServeDuring answers requests for as long as an agent's work lasts. The work's context also ends if serving fails.
func (s *Server) ServeDuring(ctx context.Context, work func(context.Context) error) error {
	listener, err := net.Listen("tcp", net.JoinHostPort(s.Host, strconv.Itoa(s.Port)))
	if err != nil {
		return err
	}
	if s.TLS != nil {
		listener = tls.NewListener(listener, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.TLS() }})
	}
	if s.Ready != nil {
		s.routes.HandleFunc("GET "+ReadyPath, func(w http.ResponseWriter, r *http.Request) {
			if !s.Ready(r.Context()) {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
	}
	server := &http.Server{Handler: &s.routes, ReadHeaderTimeout: silenceTimeout, IdleTimeout: silenceTimeout, ErrorLog: log.New(errorLog{s.Log}, "", 0)}
	ctx, cancel := context.WithCancel(ctx)
	served := make(chan error)
	go func() {
		err := server.Serve(listener)
		cancel()
		served <- err
	}()
	err = errors.Join(work(ctx), server.Close())
	if failure := <-served; !errors.Is(failure, http.ErrServerClosed) {
		return errors.Join(failure, err)
	}
	return err
}

// errorLog leaves out failed handshakes, with which a scan of the port would fill the log.
type errorLog struct{ log *slog.Logger }

func (l errorLog) Write(line []byte) (int, error) {
	if !bytes.Contains(line, []byte("TLS handshake error")) {
		l.log.Error("Cannot answer a request", "error", string(line))
	}
	return len(line), nil
}
