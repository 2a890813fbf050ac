package remote

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrNoTable is in the error for a table that does not exist.
var ErrNoTable = errors.New("no such table")

// An Exception is a server's answer that a call, or one row of it, failed.
type Exception struct {
	Class   string // without its Java package
	Message string // the first line, without the stack
}

func (e *Exception) Error() string {
	if e.Message == "" {
		return e.Class
	}
	return e.Class + ": " + e.Message
}

// maxMessage bounds a message, which may quote a whole row key.
const maxMessage = 400

// newException reads a Java class name and the text of a stack trace.
func newException(class, trace string) *Exception {
	line, _, _ := strings.Cut(trace, "\n")
	for class != "" && strings.HasPrefix(line, class) { // some exceptions wrap themselves
		line = strings.TrimLeft(line[len(class):], ": ")
	}
	if len(line) > maxMessage { // the reason may be at either end
		line = line[:maxMessage/2] + "…" + line[len(line)-maxMessage/2:]
	}
	return &Exception{
		Class:   strings.Clone(class[strings.LastIndexByte(class, '.')+1:]),
		Message: strings.Clone(strings.ToValidUTF8(line, "")),
	}
}

// Threw reports whether err holds an exception of one of the classes.
func Threw(err error, classes ...string) bool {
	e, ok := errors.AsType[*Exception](err)
	return ok && slices.Contains(classes, e.Class)
}

// A transientError marks a failure other than a server's exception as transient.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// Transientf is [fmt.Errorf] for an error for which [IsTransient] is true.
func Transientf(format string, args ...any) error {
	return transientError{fmt.Errorf(format, args...)}
}

// downError marks a failure to reach hbase:meta, without which no table can be found.
type downError struct{ error }

func (e downError) Unwrap() error { return e.error }

// IsDown reports whether err is an outage of the whole cluster.
func IsDown(err error) bool {
	_, down := errors.AsType[downError](err)
	return down
}

// isBusy reports whether the server holds the region, but asks for the call to be repeated later.
func isBusy(err error) bool {
	return Threw(err, "CallDroppedException", "CallQueueTooBigException", "RegionTooBusyException",
		"RetryImmediatelyException", "RpcThrottlingException")
}

// isNotRunning reports whether the server is starting or stopping, so that its connection is of no further use.
func isNotRunning(err error) bool {
	return Threw(err, "ServerNotRunningYetException", "RegionServerStoppedException", "RegionServerAbortedException",
		"MasterStoppedException")
}

// IsTransient reports whether err is normal in a healthy cluster, such as a region that moves or a server that
// restarts, so that a prompt retry is likely to succeed.
func IsTransient(err error) bool {
	_, marked := errors.AsType[transientError](err)
	return marked || isBusy(err) || isNotRunning(err) || Threw(err,
		"NotServingRegionException", "RegionMovedException", "RegionOpeningException",
		"PleaseHoldException", "MasterNotRunningException", "UnknownScannerException", "ScannerResetException")
}
