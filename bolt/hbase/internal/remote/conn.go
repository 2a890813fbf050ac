package remote

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tsuna/gohbase/hrpc"
	"github.com/tsuna/gohbase/pb"
	"github.com/tsuna/gohbase/region"
	"google.golang.org/protobuf/proto"
)

// maxCalls bounds the calls in flight on one connection. A stock server has 30
// handlers and refuses calls once 300 wait, so more would gain nothing.
const maxCalls = 32

// A conn is one connection to one server. Once dropped it stays dead.
type conn struct {
	addr     string
	timeout  time.Duration
	log      *slog.Logger
	client   hrpc.RegionClient
	slots    chan struct{}
	answered atomic.Bool // the server has replied at least once

	life context.Context // its cause says why the connection ended
	drop context.CancelCauseFunc
}

// dial opens a connection that lasts until ctx ends or it fails.
func dial(ctx context.Context, addr string, service region.ClientType, timeout time.Duration,
	log *slog.Logger,
) (*conn, error) {
	c := &conn{addr: addr, timeout: timeout, log: log, slots: make(chan struct{}, maxCalls)}
	c.client = newClient(region.NewClient, addr, service)
	c.life, c.drop = context.WithCancelCause(ctx)
	release := claimLogs(c)

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := c.client.Dial(ctx)
	// Not before Dial returns: gohbase's Close races with it.
	context.AfterFunc(c.life, func() {
		c.client.Close()
		release()
	})
	if err != nil {
		return nil, c.lost(err)
	}
	return c, nil
}

// lost drops the connection and returns the first reason given for that.
func (c *conn) lost(reason error) error {
	c.drop(Passingf("HBase server %s is unreachable: %w", c.addr, reason))
	return context.Cause(c.life)
}

func (c *conn) silent() error { return c.lost(fmt.Errorf("no answer in %v", c.timeout)) }

// call sends r, when a slot is free, and waits for its reply.
func (c *conn) call(ctx context.Context, r *request) error {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
		return c.exchange(ctx, r)
	case <-c.life.Done():
		return context.Cause(c.life)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *conn) exchange(ctx context.Context, r *request) error {
	if err := c.write(ctx, r); err != nil {
		return err
	}
	wait := c.timeout
	if r.slow {
		wait /= 4
	}
	timer := time.NewTicker(wait)
	defer timer.Stop()
	for {
		select {
		case result := <-r.result:
			return c.outcome(result.Error)
		case <-timer.C:
			if !r.slow {
				return c.silent()
			}
			// Any reply, even an exception, shows that the server is at work.
			// Silence drops the connection, which fails r too.
			_ = c.exchange(ctx, ping())
		case <-c.life.Done():
			return context.Cause(c.life)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// write puts r on the wire. gohbase does that on this goroutine and with no
// deadline, so only dropping the connection frees it from a full socket.
func (c *conn) write(ctx context.Context, r *request) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	r.ctx, r.result = ctx, make(chan hrpc.RPCResult, 1)
	watchdog := time.AfterFunc(c.timeout, func() { _ = c.silent() })
	defer watchdog.Stop()
	stop := context.AfterFunc(ctx, func() { c.drop(Passingf("a call to %s was cancelled half sent", c.addr)) })
	defer stop()
	c.client.QueueRPC(r)
	r.recycle()
	return nil
}

// outcome translates gohbase's result of a call.
func (c *conn) outcome(err error) error {
	if err == nil {
		c.answered.Store(true)
		return nil
	}
	if e := exceptionIn(err); e != nil {
		c.answered.Store(true)
		return fmt.Errorf("HBase server %s: %w", c.addr, e)
	}
	return c.lost(err)
}

// ping returns the cheapest call that a region server answers.
func ping() *request {
	get := &pb.Get{Row: []byte("ping"), ExistenceOnly: new(true)}
	return newRequest("Get", &pb.GetRequest{Region: specifier(metaRegion), Get: get}, &pb.GetResponse{})
}

// A request is one call in the form that gohbase's connections take. It is
// sent once: a reply that comes late may still write to it.
type request struct {
	method string
	param  proto.Message
	reply  proto.Message
	puts   *Puts  // if set, it stands for param
	cells  []byte // the cell block that came with the reply
	slow   bool   // it may take any time, as long as the server answers pings

	ctx    context.Context
	result chan hrpc.RPCResult
}

func newRequest(method string, param, reply proto.Message) *request {
	return &request{method: method, param: param, reply: reply}
}

// recycle gives up the rows once they are on the wire or will never be. Calls
// spend far longer waiting for their replies, so they can share a few buffers.
func (r *request) recycle() {
	if r.puts != nil {
		sparePuts.Put(r.puts)
		r.puts = nil
	}
}

func (r *request) Name() string                    { return r.method }
func (r *request) Description() string             { return r.method }
func (r *request) Context() context.Context        { return r.ctx }
func (r *request) ResultChan() chan hrpc.RPCResult { return r.result }
func (r *request) NewResponse() proto.Message      { return r.reply }
func (r *request) CellBlocksEnabled() bool         { return r.puts != nil && !r.puts.deletes }

func (r *request) ToProto() proto.Message {
	if r.puts != nil {
		return r.puts.inline()
	}
	return r.param
}

func (r *request) SerializeCellBlocks() (proto.Message, [][]byte, uint32) {
	return r.puts.header(), [][]byte{r.puts.cells}, uint32(len(r.puts.cells))
}

func (r *request) DeserializeCellBlocks(_ proto.Message, block []byte) (uint32, error) {
	r.cells = block
	return uint32(len(block)), nil
}

// These serve only gohbase's routing, which a request never passes through.
func (*request) Table() []byte             { return nil }
func (*request) Key() []byte               { return nil }
func (*request) Region() hrpc.RegionInfo   { return nil }
func (*request) SetRegion(hrpc.RegionInfo) {}
