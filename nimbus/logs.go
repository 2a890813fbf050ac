package nimbus

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/observe/inspect"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// logsTimeout is how long a host has to send its past lines, or the lines after a cursor.
const logsTimeout = 32 * time.Second

// Logs implements topov1.InspectServer. It merges the past lines from every host that the topology has run on, and then
// follows each host from where its past lines ended.
func (s *server) Logs(req *topov1.LogsRequest, stream topov1.Inspect_LogsServer) error {
	c := &logsCall{req: req, stream: stream, cursor: &privatepb.LogCursor{Began: timestamppb.Now(), Hosts: map[string]*topov1.LogsPart{}}}
	if err := inspect.CheckLogs(req); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(req.GetCursor(), c.cursor); err != nil {
		return status.Error(codes.InvalidArgument, "the cursor is not one that nimbus has given")
	}
	ctx, name := stream.Context(), req.GetName()
	snap, err := s.readName(ctx, name)
	if err != nil {
		return err
	}
	if _, err := leader.Find(snap, name); err != nil && snap.Pins[name] == nil {
		return err
	}
	if err := stream.SendHeader(nil); err != nil {
		return err
	}

	begin := c.readPast
	if len(req.GetCursor()) > 0 {
		begin = c.readFromCursor(false)
	}
	for _, problem := range s.askHosts(ctx, snap, hostsWithLogs(snap, name), logsTimeout, begin) {
		c.reportProblem(problem)
	}
	if c.more && req.GetSince() != nil && req.GetTail() > 0 {
		c.reportProblem(fmt.Sprintf("only the last %d lines from that time on are given: for earlier ones, narrow it with --worker or --search, "+
			"or read the files that `topo status %s -o json` names in `log`", req.GetTail(), name))
	}
	if err := inspect.SendLines(c.past, stream.Send); err != nil || !req.GetFollow() {
		return err
	}
	c.past = nil
	if err := c.send(&topov1.LogsPart{}); err != nil {
		return err
	}
	return s.followHosts(ctx, name, c.readFromCursor(true), c.reportProblem)
}

func hostsWithLogs(snap *etcdstate.Snapshot, topology string) []string {
	hosts := slices.Concat(leader.HostsOf(snap, topology), snap.Pins[topology].GetHosts())
	for host := range snap.Cordons { // a drain removes a host from the pins, but its logs stay
		if snap.Hosts[host] != nil {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// logsCall is the state of one call of Logs.
type logsCall struct {
	req *topov1.LogsRequest

	mu     sync.Mutex // guards the fields below, so each part is sent with its own cursor
	stream topov1.Inspect_LogsServer
	cursor *privatepb.LogCursor
	past   []*topov1.LogLine
	more   bool // the tail has left out some past lines
}

// ask sends req to one supervisor with the caller's filters added, and passes each part of the reply to take.
func (c *logsCall) ask(ctx context.Context, supervisor topov1.InspectClient, req *topov1.LogsRequest,
	take func(*topov1.LogsPart) error,
) error {
	req.Name, req.Workers, req.Search, req.After = c.req.GetName(), c.req.GetWorkers(), c.req.GetSearch(), c.req.GetAfter()
	parts, err := supervisor.Logs(ctx, req)
	return inspect.Each(parts, err, func(part *topov1.LogsPart) error {
		if err := inspect.CheckSearched(req, part); err != nil {
			return err
		}
		return take(part)
	})
}

// readPast adds a host's past lines to c.past. It adds the host to the cursor only if all of its logs were read. Given
// offsets for only some logs, a supervisor would treat the others as new and send them from the start.
func (c *logsCall) readPast(ctx context.Context, host string, supervisor topov1.InspectClient) error {
	ends := &topov1.LogsPart{}
	err := c.ask(ctx, supervisor, &topov1.LogsRequest{Tail: c.req.GetTail(), Since: c.req.GetSince()}, func(part *topov1.LogsPart) error {
		advance(ends, part)
		if part.GetGap() != "" {
			c.reportProblem(part.GetGap())
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.more = c.more || part.GetMore() || len(c.past)+len(part.GetLines()) > int(c.req.GetTail())
		c.past = latest(append(c.past, part.GetLines()...), int(c.req.GetTail()))
		return nil
	})
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.cursor.Hosts[host] = ends
	}
	return err
}

// readFromCursor returns a call that relays a host's lines from the cursor on. A host that is not in the cursor was
// unreachable or is new to the topology, so its lines are selected by time.
func (c *logsCall) readFromCursor(follow bool) hostCall {
	return func(ctx context.Context, host string, supervisor topov1.InspectClient) error {
		c.mu.Lock()
		ends := cmp.Or(c.cursor.GetHosts()[host], &topov1.LogsPart{}) // only this host's one running call changes it
		c.cursor.Hosts[host] = ends
		c.mu.Unlock()
		req := proto.CloneOf(&topov1.LogsRequest{
			Tail: inspect.MaxTail, Since: c.cursor.GetBegan(), Follow: follow, Offsets: ends.GetOffsets(), Marks: ends.GetMarks(),
		})
		return c.ask(ctx, supervisor, req, func(part *topov1.LogsPart) error {
			if part.GetProblem() != "" {
				c.reportProblem(part.GetProblem())
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			advance(ends, part)
			return c.send(&topov1.LogsPart{Lines: part.GetLines(), Searched: true})
		})
	}
}

// advance moves the recorded ends of a host's logs past the lines in part.
func advance(ends, part *topov1.LogsPart) {
	proto.Merge(ends, &topov1.LogsPart{Offsets: part.GetOffsets(), Marks: part.GetMarks()})
}

// send sends a part with the current cursor. The caller holds mu, unless no other goroutine is using c.
func (c *logsCall) send(part *topov1.LogsPart) (err error) {
	if part.Cursor, err = proto.Marshal(c.cursor); err != nil {
		return err
	}
	return c.stream.Send(part)
}

func (c *logsCall) reportProblem(problem string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.stream.Send(&topov1.LogsPart{Problem: problem}) // a failed Send ends the context
}

// latest returns the last n lines by time. Lines with the same worker and time stay together and in order.
func latest(lines []*topov1.LogLine, n int) []*topov1.LogLine {
	slices.SortStableFunc(lines, func(a, b *topov1.LogLine) int {
		return cmp.Or(a.GetTime().AsTime().Compare(b.GetTime().AsTime()), cmp.Compare(a.GetWorker(), b.GetWorker()))
	})
	return slices.Delete(lines, 0, max(0, len(lines)-n))
}
