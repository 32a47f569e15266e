// Package failure owns how the plugin says what went wrong: exit codes, errors of one line, and suggestions.
package failure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// These are the plugin's exit codes.
const (
	Done        = 0
	Failed      = 1
	Usage       = 2
	Blocked     = 3
	TimedOut    = 4
	Interrupted = 130
)

// Error is an error in the user's words, with its exit code. One with no message has been shown already.
type Error struct {
	Code    int
	Message string
}

func (f *Error) Error() string { return f.Message }

func (f *Error) Label() string {
	if f.Code == Failed || f.Code == Usage {
		return "error:"
	}
	return ""
}

// Exit ends the command with a code.
func Exit(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: strings.TrimSpace(fmt.Sprintf(format, args...))}
}

func New(format string, args ...any) *Error { return Exit(Failed, format, args...) }

// Misuse is a fault in the command line.
func Misuse(format string, args ...any) *Error { return Exit(Usage, format, args...) }

const interruptedMessage = "Interrupted."

// SayInterrupted says so for a command that cannot, and returns the exit code.
func SayInterrupted(errOut io.Writer) int {
	fmt.Fprintln(errOut, interruptedMessage)
	return Interrupted
}

// Explain turns any error into one line.
func Explain(ctx context.Context, err error, host string) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if ctx.Err() != nil {
		return Exit(Interrupted, interruptedMessage)
	}
	if request, ok := errors.AsType[*url.Error](err); ok && host != "" {
		cause := request.Err
		if dial, ok := errors.AsType[*net.OpError](cause); ok {
			cause = dial.Err
		}
		return New("Cannot reach the cluster at %s (%v). Check the network, and --context.", host, cause)
	}
	switch {
	case apierrors.IsUnauthorized(err):
		return New("The cluster at %s does not accept your credentials. Log in again, or check --context.", host)
	case apierrors.IsForbidden(err):
		return New("Permission denied: %v.", strings.TrimSuffix(withoutPrefix(err.Error()), "."))
	default:
		return New("%v", err)
	}
}

// withoutPrefix drops the resource that RBAC's message begins with, since it names it again.
func withoutPrefix(forbidden string) string {
	if _, rest, ok := strings.Cut(forbidden, " is forbidden: User "); ok {
		return "user " + rest
	}
	return forbidden
}

// ByRBAC tells a missing right from an admission rule's refusal, which is Forbidden too.
func ByRBAC(err error) bool { return withoutPrefix(err.Error()) != err.Error() }
