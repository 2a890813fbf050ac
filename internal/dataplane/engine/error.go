package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/topo/topo/internal/base/wait"
)

// markedError wraps an error to say how the engine should treat it. If an error is marked several times, the outermost
// mark counts.
type markedError struct {
	error
	permanent bool
}

func (v *markedError) Unwrap() error { return v.error }

// Permanent marks an error that no retry can fix.
func Permanent(err error) error { return markError(err, true) }

// Unavailable marks an outage.
func Unavailable(err error) error { return markError(err, false) }

func markError(err error, permanent bool) error {
	if err == nil {
		return nil
	}
	return &markedError{err, permanent}
}

// IsPermanent reports whether err was marked by Permanent.
func IsPermanent(err error) bool {
	v, ok := errors.AsType[*markedError](err)
	return ok && v.permanent
}

// IsUnavailable reports whether err was marked by Unavailable.
func IsUnavailable(err error) bool {
	v, ok := errors.AsType[*markedError](err)
	return ok && !v.permanent
}

// panicError is a recovered panic. It hides any mark on the panic's value.
type panicError struct {
	text  string
	calls []uintptr // formatted only on demand, because few panics are logged with their stack
}

func (p *panicError) Error() string { return p.text }

func recovered(value any) error {
	const deepest = 48
	calls := make([]uintptr, deepest)
	return &panicError{fmt.Sprint("panic: ", value), calls[:runtime.Callers(3, calls)]}
}

func (p *panicError) stack() string {
	var text strings.Builder
	for frames, more := runtime.CallersFrames(p.calls), true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		fmt.Fprintf(&text, "%s\n\t%s:%d\n", f.Function, f.File, f.Line)
	}
	return text.String()
}

func isPanic(err error) bool {
	_, ok := errors.AsType[*panicError](err)
	return ok
}

// Protect calls f, and returns its panic, if any, as an error.
func Protect(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = recovered(p)
		}
	}()
	return f()
}

// Backoff returns the wait after the nth failure in a row, counted from 1.
func Backoff(n int) time.Duration {
	return wait.Backoff{First: 200 * time.Millisecond, Max: 5 * time.Second}.Delay(n)
}

// retry calls try, with a back-off, until it succeeds, and passes each result to report. It returns false if ctx ends first.
func retry(ctx context.Context, try func() error, report func(error)) bool {
	for failures := 1; ; failures++ {
		err := try()
		if ctx.Err() != nil {
			return false
		}
		report(err)
		if err == nil {
			return true
		}
		if !wait.Sleep(ctx, Backoff(failures)) {
			return false
		}
	}
}

// These errors mean that a server is unreachable, or that a connection was lost. They are listed because not every
// client wraps them in a net.OpError.
var (
	unreachableErrors = []error{
		syscall.ECONNREFUSED, syscall.ENETDOWN, syscall.ENETUNREACH, syscall.EHOSTDOWN, syscall.EHOSTUNREACH, driver.ErrBadConn,
	}
	lostErrors = []error{syscall.ECONNRESET, syscall.ECONNABORTED, syscall.EPIPE, syscall.ETIMEDOUT}
)

func isOneOf(err error, targets []error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// isUnreachable reports whether a network error says that no connection could be made, so that the server never saw the input.
func isUnreachable(err error) bool {
	op, isOp := errors.AsType[*net.OpError](err)
	_, isLookup := errors.AsType[*net.DNSError](err)
	return isOp && op.Op == "dial" || isLookup || isOneOf(err, unreachableErrors) || grpcstatus.Code(err) == codes.Unavailable
}

// isNetwork reports whether an unmarked error comes from the network, or from a deadline.
func isNetwork(err error) bool {
	if _, marked := errors.AsType[*markedError](err); marked || err == nil {
		return false
	}
	if isUnreachable(err) || isOneOf(err, lostErrors) || grpcstatus.Code(err) == codes.DeadlineExceeded {
		return true
	}
	// Three types implement net.Error but are often a record's fault: a missing file, a bad URL and a bad address.
	found, ok := errors.AsType[net.Error](err)
	switch e := found.(type) {
	case syscall.Errno, *net.AddrError, *net.ParseError:
		return false
	case *url.Error:
		return e.Timeout() || isNetwork(e.Err) || errors.Is(e.Err, io.EOF) || errors.Is(e.Err, io.ErrUnexpectedEOF)
	}
	return ok
}
