package engine

import (
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"net/url"
	"slices"
	"syscall"

	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
)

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
