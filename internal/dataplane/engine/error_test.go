package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
)

func TestWhichErrorsAreOfTheNetwork(t *testing.T) {
	badURL := &url.Error{Op: "parse", Err: url.InvalidHostError(" ")}
	_, _, badAddress := net.SplitHostPort("no port")
	for want, errs := range map[bool][]error{
		true: {
			context.DeadlineExceeded, os.ErrDeadlineExceeded, syscall.ECONNRESET, driver.ErrBadConn, net.ErrClosed,
			&net.OpError{Op: "read", Err: io.EOF}, &net.DNSError{Name: "db"}, grpcstatus.Error(codes.Unavailable, "down"),
			&url.Error{Op: "Post", Err: io.EOF}, &url.Error{Op: "Get", Err: &net.OpError{Op: "dial", Err: errors.New("no")}},
		},
		false: {
			errors.New("connection refused"), io.ErrUnexpectedEOF, context.Canceled, badURL, badAddress,
			&fs.PathError{Op: "stat", Err: syscall.ENOENT}, grpcstatus.Error(codes.InvalidArgument, "bad"),
			Permanent(context.DeadlineExceeded), Unavailable(syscall.ECONNRESET),
		},
	} {
		for _, err := range errs {
			if got := isNetwork(fmt.Errorf("calling: %w", err)); got != want {
				t.Errorf("%#v: got %t, want %t", err, got, want)
			}
		}
	}
}
