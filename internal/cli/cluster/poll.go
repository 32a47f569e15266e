package cluster

import (
	"context"
	"errors"
	"io"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

const (
	// PollInterval suits a wait that someone watches.
	PollInterval = 500 * time.Millisecond
	// outagePatience lets an API server restart under a long watch.
	outagePatience = time.Minute
)

// Poll repeats a look until it is done or fails, or the context ends.
func Poll(ctx context.Context, interval time.Duration, look func(context.Context) (done bool, err error)) error {
	var answered time.Time
	for {
		done, err := look(ctx)
		switch {
		case err == nil && done:
			return nil
		case err == nil:
			answered = time.Now()
		case !passing(err) || time.Since(answered) > outagePatience:
			return err
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(interval):
		}
	}
}

// passing reports whether a request may succeed if it is only repeated, as while an API server restarts.
func passing(err error) bool {
	_, unreachable := errors.AsType[*url.Error](err)
	return unreachable || utilnet.IsConnectionReset(err) || utilnet.IsHTTP2ConnectionLost(err) || errors.Is(err, io.ErrUnexpectedEOF) ||
		apierrors.IsServiceUnavailable(err) || apierrors.IsInternalError(err) ||
		apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) || apierrors.IsTooManyRequests(err)
}
