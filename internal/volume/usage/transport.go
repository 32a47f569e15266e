package usage

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"k8s.io/client-go/util/cert"
)

// maxAnswer is far above the summary of a full node, or the series of ten thousand claims.
const maxAnswer = 32 << 20

// trust says whose certificates are accepted. With no field set, those of the system's authorities are.
type trust struct {
	caFile     string
	caData     []byte
	skipVerify bool
}

func (t trust) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: t.skipVerify}
	var err error
	switch {
	case t.caFile != "":
		config.RootCAs, err = cert.NewPool(t.caFile)
	case len(t.caData) > 0:
		config.RootCAs, err = cert.NewPoolFromBytes(t.caData)
	}
	if err != nil {
		return nil, &unreadableCA{err}
	}
	return config, nil
}

type unreadableCA struct{ error }

func (e *unreadableCA) Error() string {
	return "the CA for the kubelets or Prometheus: " + e.error.Error()
}

// newClient follows no redirect and uses no proxy, so that credentials reach only the address that is asked.
func newClient(t trust) (*http.Client, error) {
	if _, err := t.tlsConfig(); err != nil {
		return nil, err
	}
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport:     bounded{&http.Transport{DialTLSContext: t.dial, IdleConnTimeout: 90 * time.Second}},
	}, nil
}

// dial reads the authorities again, so that a renewed one needs no restart.
func (t trust) dial(ctx context.Context, network, address string) (net.Conn, error) {
	config, err := t.tlsConfig()
	if err != nil {
		return nil, err
	}
	// The transport lets a dial outlive its request.
	dialer := tls.Dialer{Config: config, NetDialer: &net.Dialer{Timeout: 2 * answerTimeout}}
	return dialer.DialContext(ctx, network, address)
}

type bounded struct{ http.RoundTripper }

func (b bounded) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswer)
	}
	return response, err
}

// withoutURL drops the address from an error, as it may hold credentials.
func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}

func untrusted(err error) bool {
	_, is := errors.AsType[*tls.CertificateVerificationError](err)
	return is
}

// explainTransport covers the failures that the sources share. The errors' own text has ports and times in it.
func explainTransport(source, address string, err error) string {
	_, noCA := errors.AsType[*unreadableCA](err)
	_, tooLong := errors.AsType[*http.MaxBytesError](err)
	_, unanswered := errors.AsType[*url.Error](err)
	network, ofNetwork := errors.AsType[net.Error](err)
	switch {
	case untrusted(err):
		return fmt.Sprintf("The certificate of %s is not trusted, or does not name its address. Give its CA in the chart value "+
			"usage.tls.ca or usage.tls.caConfigMap, or set usage.tls.insecureSkipVerify.", source)
	case noCA:
		return fmt.Sprintf("There is no CA to check %s with. Put a PEM certificate in the chart value usage.tls.ca, "+
			"or in the ConfigMap of usage.tls.caConfigMap.", source)
	case tooLong:
		return fmt.Sprintf("The answer of %s is above %d MiB. Check %s.", source, maxAnswer>>20, address)
	case ofNetwork && network.Timeout():
		return fmt.Sprintf("No answer came from %s in time. Unless it is overloaded, open %s to Stowage in your firewall or NetworkPolicy.", source, address)
	case unanswered || ofNetwork:
		return fmt.Sprintf("Stowage cannot reach %s. Start it, or open %s to Stowage in your firewall or NetworkPolicy.", source, address)
	}
	return fmt.Sprintf("The answer of %s is not statistics. Check %s.", source, address)
}
