package worker

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/poison"
	"github.com/topo/topo/internal/observe/inspect"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	tokenKey      = "topo-worker-token"
	reattachAfter = 250 * time.Millisecond
	// lastReportTimeout is how long a stopped worker waits for its supervisor to accept the last report.
	lastReportTimeout = 2 * time.Second
)

// supervisorConn is a worker's connection to its supervisor. One goroutine attaches and sends reports. While it is
// attached, a second reads orders. A third answers inspection requests, such as a tap.
type supervisorConn struct {
	orders   chan *privatepb.Orders // the newest unread orders; newer ones replace them
	refused  chan error             // the supervisor does not know this worker
	lastExit poison.Exit            // how the worker's previous process ended

	report  func() *topov1.WorkerReport
	due     chan struct{}
	closing chan struct{}
	closed  chan struct{}
	cancel  context.CancelFunc
}

func attach(ctx context.Context, ticket string, report func() *topov1.WorkerReport, inspected *inspect.Worker,
	log *slog.Logger,
) (*supervisorConn, error) {
	var t privatepb.Ticket
	data, err := base64.StdEncoding.DecodeString(ticket)
	if err = errors.Join(err, proto.Unmarshal(data, &t)); err != nil || t.GetTarget() == "" {
		return nil, errors.New("the worker's ticket is not one that a supervisor gave")
	}
	conn, err := grpc.NewClient(t.GetTarget(),
		endpoint.Expect(endpoint.NewTrust(pki.Worker, nil, nil), pki.Identity{}), // the supervisor must run as root or as this user
		grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true), grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, MaxDelay: time.Second},
			MinConnectTimeout: 20 * time.Second,
		}))
	if err != nil {
		return nil, fmt.Errorf("reaching the supervisor at %s: %w", t.GetTarget(), err)
	}
	c := &supervisorConn{
		orders: make(chan *privatepb.Orders, 1), refused: make(chan error, 1), report: report,
		due: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}), lastExit: poison.Killed,
	}
	switch {
	case t.GetLastEndedItself():
		c.lastExit = poison.EndedItself
	case t.GetLastInterrupted():
		c.lastExit = poison.Interrupted
	}
	ctx, c.cancel = context.WithCancel(metadata.AppendToOutgoingContext(ctx, tokenKey, t.GetToken()))
	go func() {
		defer close(c.closed)
		defer func() { _ = conn.Close() }() // fails only if closed twice
		var attending sync.WaitGroup
		defer attending.Wait()
		defer c.cancel()
		attending.Go(func() { inspected.Attend(ctx, privatepb.NewInspectedClient(conn)) })
		c.keepAttached(ctx, privatepb.NewWorkerControlClient(conn), log)
	}()
	return c, nil
}

func (c *supervisorConn) keepAttached(ctx context.Context, client privatepb.WorkerControlClient, log *slog.Logger) {
	for previous := codes.OK; ; {
		err := c.session(ctx, client)
		select {
		case <-c.closing:
			return
		case <-ctx.Done():
			return
		case <-time.After(reattachAfter):
		}
		code := status.Code(err)
		if code == codes.Unauthenticated || code == codes.PermissionDenied || code == codes.NotFound {
			select {
			case c.refused <- fmt.Errorf("the supervisor refuses this worker: %s", status.Convert(err).Message()):
			default:
			}
		}
		if code != previous {
			log.Warn("lost the supervisor; continuing under its last orders", "error", err)
		}
		previous = code
	}
}

func (c *supervisorConn) session(ctx context.Context, client privatepb.WorkerControlClient) error {
	stream, err := client.Attach(ctx)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() {
		for {
			orders, err := stream.Recv()
			if err != nil {
				ended <- err
				return
			}
			select {
			case <-c.orders:
			default:
			}
			c.orders <- orders
		}
	}()
	for stream.Send(c.report()) == nil {
		select {
		case <-c.due:
		case <-c.closing:
			_ = errors.Join(stream.Send(c.report()), stream.CloseSend()) // if either fails, Recv reports why
			return <-ended
		case err := <-ended:
			return err
		}
	}
	return <-ended
}

// requestReport has a report sent soon. It never blocks.
func (c *supervisorConn) requestReport() {
	wait.Wake(c.due)
}

// close sends a last report, if the supervisor is there to take it.
func (c *supervisorConn) close() {
	close(c.closing)
	defer time.AfterFunc(lastReportTimeout, c.cancel).Stop()
	<-c.closed
	c.cancel()
}
