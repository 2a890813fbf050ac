package remote

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

const (
	// maxCalls bounds the calls in flight on one connection. A stock server has 30 handlers and refuses calls once 300
	// are waiting, so more would gain nothing.
	maxCalls = 32

	// maxFrame bounds a reply, so that another service's answer, such as "HTTP", is not taken for a length. The largest
	// reply is a page of a scan that ends in one huge row, and a stock server returns no row over 1 GiB
	// (hbase.table.max.rowsize).
	maxFrame = 1<<30 + 16<<20

	// The services that a connection can be opened for.
	regionService, masterService = "ClientService", "MasterService"

	preamble  = "HBas\x00\x50" // protocol version 0, with simple authentication
	user      = "topo"         // the name under which HBase sees our calls
	cellCodec = "org.apache.hadoop.hbase.codec.KeyValueCodec"
)

// A request is one call to a server, and receives its reply.
type request struct {
	method string
	param  proto.Message
	reply  proto.Message // nil if the caller decodes rawReply by hand
	puts   *Puts         // if set, it is sent instead of param
	slow   bool          // the call may take any time, as long as the server answers pings

	rawReply, cells []byte // the reply's message and its cell block
}

func newRequest(method string, param, reply proto.Message) *request {
	return &request{method: method, param: param, reply: reply}
}

// ping returns the cheapest call that a region server answers.
func ping() *request {
	get := &pb.Get{Row: []byte("ping"), ExistenceOnly: new(true)}
	return newRequest("Get", &pb.GetRequest{Region: specifier(metaRegion), Get: get}, nil)
}

// A conn is one connection to one server, shared by concurrent calls. It never reconnects.
//
// After the preamble and a ConnectionHeader, requests and replies are frames of this form, matched by a call id:
//
//	length of the rest (4)  varint length, header  varint length, message  cell block, if any
type conn struct {
	addr     string
	timeout  time.Duration
	socket   net.Conn
	slots    chan struct{}
	lastID   atomic.Uint32
	pending  sync.Map    // call id to chan response
	answered atomic.Bool // the server has replied at least once

	life context.Context // its cause says why the connection ended
	drop context.CancelCauseFunc
}

// A response is a reply's frame, with only its header decoded.
type response struct {
	header *pb.ResponseHeader
	body   []byte
}

// dial opens a connection that lasts until ctx ends or the connection fails.
func dial(ctx context.Context, addr, service string, timeout time.Duration, log *slog.Logger) (_ *conn, err error) {
	c := &conn{addr: addr, timeout: timeout, slots: make(chan struct{}, maxCalls)}
	c.life, c.drop = context.WithCancelCause(ctx)
	c.socket, err = (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, c.fail(err)
	}
	context.AfterFunc(c.life, func() { _ = c.socket.Close() })
	go func() {
		// Debug level is enough, because the calls that fail report the same error.
		log.Debug("HBase connection ended", "error", c.fail(c.readResponses()))
	}()

	header, _ := proto.Marshal(&pb.ConnectionHeader{ // its one required field is set
		UserInfo: &pb.UserInformation{EffectiveUser: new(user)}, ServiceName: &service, CellBlockCodecClass: new(cellCodec),
	})
	return c, c.write(c.life, binary.BigEndian.AppendUint32([]byte(preamble), uint32(len(header))), header)
}

// fail drops the connection, and returns the first reason that was given for dropping it.
func (c *conn) fail(reason error) error {
	c.drop(Transientf("HBase server %s is unreachable: %w", c.addr, reason))
	return context.Cause(c.life)
}

func (c *conn) timedOut() error { return c.fail(fmt.Errorf("no answer in %v", c.timeout)) }

// call sends r when a slot is free, and waits for its reply.
func (c *conn) call(ctx context.Context, r *request) error {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
		return c.roundTrip(ctx, r)
	case <-c.life.Done():
		return context.Cause(c.life)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *conn) roundTrip(ctx context.Context, r *request) error {
	id, responses := c.lastID.Add(1), make(chan response, 1)
	c.pending.Store(id, responses)
	defer c.pending.Delete(id)
	if err := c.writeRequest(ctx, id, r); err != nil {
		return err
	}
	interval := c.timeout
	if r.slow {
		interval /= 4
	}
	for silence := time.Tick(interval); ; {
		select {
		case response := <-responses:
			return c.decode(response, r)
		case <-silence:
			if !r.slow {
				return c.timedOut()
			}
			// Any reply, even an exception, shows that the server is alive. If there is none, the ping drops the
			// connection, which fails r too.
			_ = c.roundTrip(ctx, ping())
		case <-c.life.Done():
			if len(responses) > 0 { // the server replied, and then hung up
				return c.decode(<-responses, r)
			}
			return context.Cause(c.life)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *conn) writeRequest(ctx context.Context, id uint32, r *request) (err error) {
	var param, cells []byte
	if r.puts == nil {
		param, err = proto.Marshal(r.param)
	} else {
		// A call spends far longer waiting for its reply than being written, so calls can share a few buffers.
		defer sparePuts.Put(r.puts)
		param, cells = r.puts.multiRequest(), r.puts.cells
	}
	if err != nil {
		return err
	}
	header := &pb.RequestHeader{CallId: &id, MethodName: &r.method, RequestParam: new(true)}
	if len(cells) > 0 {
		header.CellBlockMeta = &pb.CellBlockMeta{Length: new(uint32(len(cells)))}
	}
	rawHeader, _ := proto.Marshal(header) // it has no required field
	head := protowire.AppendVarint(protowire.AppendBytes(make([]byte, 4), rawHeader), uint64(len(param)))
	binary.BigEndian.PutUint32(head, uint32(len(head)-4+len(param)+len(cells)))
	return c.write(ctx, head, param, cells)
}

// write sends the parts with one vectored write, which the socket does not interleave with other goroutines' writes.
// A partly written frame cannot be taken back, so a time-out or a cancellation drops the connection.
func (c *conn) write(ctx context.Context, parts ...[]byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	watchdog := time.AfterFunc(c.timeout, func() { _ = c.timedOut() })
	defer watchdog.Stop()
	stop := context.AfterFunc(ctx, func() { c.drop(Transientf("a call to %s was cancelled half sent", c.addr)) })
	defer stop()
	buffers := net.Buffers(parts)
	if _, err := buffers.WriteTo(c.socket); err != nil {
		return c.fail(err)
	}
	return nil
}

var errBadFrame = errors.New("its reply is damaged")

// readResponses hands each reply to the call that waits for it. It returns why the connection has failed.
func (c *conn) readResponses() error {
	for {
		var size uint32
		if err := binary.Read(c.socket, binary.BigEndian, &size); err != nil {
			return err
		}
		if size > maxFrame {
			return fmt.Errorf("its reply claims %d bytes, which is more than HBase sends: another service may have that port", size)
		}
		frame := make([]byte, size) // never reused, because scanned rows point into it
		if _, err := io.ReadFull(c.socket, frame); err != nil {
			return err
		}
		header := new(pb.ResponseHeader)
		rawHeader, n := protowire.ConsumeBytes(frame)
		if n < 0 || proto.Unmarshal(rawHeader, header) != nil || header.CallId == nil {
			return errBadFrame
		}
		// A reply that nobody waits for belongs to a cancelled call, unless it is the server's reason for hanging up.
		if responses, waiting := c.pending.LoadAndDelete(header.GetCallId()); waiting {
			responses.(chan response) <- response{header, frame[n:]}
		} else if e := header.GetException(); e != nil && int32(header.GetCallId()) == -1 {
			return errors.New(newException(e.GetExceptionClassName(), e.GetStackTrace()).Error())
		}
	}
}

// decode stores a response in r, or returns the server's exception.
func (c *conn) decode(response response, r *request) error {
	c.answered.Store(true)
	if e := response.header.GetException(); e != nil {
		exception := newException(e.GetExceptionClassName(), e.GetStackTrace())
		if isNotRunning(exception) {
			c.drop(Transientf("HBase server %s: %w", c.addr, exception))
		}
		return fmt.Errorf("HBase server %s: %w", c.addr, exception)
	}
	message, n := protowire.ConsumeBytes(response.body)
	if n < 0 || r.reply != nil && proto.Unmarshal(message, r.reply) != nil {
		return c.fail(errBadFrame)
	}
	r.rawReply, r.cells = message, response.body[n:]
	return nil
}
