package hbase_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/tsuna/gohbase/pb"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/bolt/internal/bolttest"
)

// brief is the timeout of tests that wait for it to run out.
const brief = 500 * time.Millisecond

func (s *scripted) client(timeout time.Duration) *hbase.Client {
	return open(s.t, hbase.Config{ZooKeeper: s.zooKeeper, Timeout: timeout})
}

func (s *scripted) wantRows(want ...string) {
	s.t.Helper()
	if got := s.rows(); !slices.Equal(got, want) {
		s.t.Errorf("the server applied %q, want %q", got, want)
	}
}

// failsWith waits until a write fails for the given cause. On a loaded machine
// a brief timeout may run out first.
func failsWith(t *testing.T, c *hbase.Client, cause string, r hbase.Row) {
	t.Helper()
	var err error
	eventually(t, func() error {
		if err = c.Write(t.Context(), []hbase.Row{r}); err != nil && !strings.Contains(err.Error(), cause) {
			return err
		}
		return nil
	})
	bolttest.WantOutcomes(t, err, "unavailable "+cause)
}

// The first three hang gohbase's own client for good.
func TestOutageIsNamedAndOutlasted(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name, cause string
		reply       reply
	}{
		{"connections drop", "is unreachable: EOF", reply{hangUp: true}},
		{"not running yet", "ServerNotRunningYetException", reply{throw: "ServerNotRunningYetException: wait"}},
		{"silence", "no answer in 500ms", reply{ignore: true}},
		{"call dropped", "CallDroppedException", reply{throw: "CallDroppedException: overloaded"}},
		{"no permission", "AccessDeniedException: not you", reply{throw: "AccessDeniedException: not you"}},
		{"read-only", "region is read only", reply{throw: "DoNotRetryIOException: region is read only"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			s := newScripted(t)
			c := s.client(brief)
			for range 2 { // with nothing cached, then with everything
				s.set(func(*rpcCall) reply { return tc.reply })
				failsWith(t, c, tc.cause, row("t", "a", "1"))
				_, err := scan(t, c, hbase.ScanSpec{Table: "t"})
				bolttest.WantError(t, err, "scanning table t: ")

				s.set(nil)
				eventually(t, func() error { return c.Write(t.Context(), []hbase.Row{row("t", "b", "2")}) })
			}
			if rows := s.rows(); !slices.Contains(rows, "b=2") {
				t.Errorf("the server applied %q", rows)
			}
		})
	}
}

func TestServerThatStopsReading(t *testing.T) {
	big := row("t", "a", strings.Repeat("x", 9<<20))
	big.Cells = slices.Repeat(big.Cells, 4) // more than the sockets' buffers hold
	deafen := func(t *testing.T, timeout time.Duration) *hbase.Client {
		s := newScripted(t)
		s.set(func(*rpcCall) reply { return reply{deaf: t.Context().Done()} })
		return s.client(timeout)
	}
	t.Run("timeout", func(t *testing.T) { failsWith(t, deafen(t, brief), "no answer", big) })
	t.Run("cancel", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), brief)
		defer cancel()
		bolttest.WantOutcomes(t, deafen(t, time.Hour).Write(ctx, []hbase.Row{big}), "unavailable")
	})
	t.Run("close", func(t *testing.T) {
		c := deafen(t, time.Hour)
		time.AfterFunc(brief, func() { c.Close() })
		bolttest.WantOutcomes(t, c.Write(t.Context(), []hbase.Row{big}), "unavailable closed")
	})
}

func TestOutageLeavesNoGoroutines(t *testing.T) {
	s := newScripted(t)
	c := s.client(brief)
	before := goleak.IgnoreCurrent()
	s.set(func(*rpcCall) reply { return reply{hangUp: true} })
	failsWith(t, c, "unreachable", row("t", "a", "1"))
	goleak.VerifyNone(t, before) // with the client still open
}

func TestRegionMovesToAnotherServer(t *testing.T) {
	s := newScripted(t)
	c := s.client(time.Minute)
	mustWrite(t, c, row("t", "a", "1"))
	other := s.addServer()
	s.mu.Lock()
	s.holder = other
	s.mu.Unlock()
	mustWrite(t, c, row("t", "b", "2"))
	s.wantRows("a=1", "b=2")
}

func TestRowFailsPermanentlyOnlyAlone(t *testing.T) {
	s := newScripted(t)
	alone := false
	s.set(func(call *rpcCall) reply {
		if !slices.Contains(call.rows, "b=bad") {
			return reply{}
		}
		alone = len(call.rows) == 1
		return reply{throw: "DoNotRetryIOException: Cell[b] with size 9 exceeds limit of 8 bytes"}
	})
	err := s.client(time.Minute).Write(t.Context(), []hbase.Row{
		row("t", "a", "1"), row("t", "b", "2"), row("t", "b", "bad"), row("t", "b", "3"), row("t", "c", "4"),
	})
	bolttest.WantOutcomes(t, err, "ok", "ok", "permanent exceeds limit of 8", "ok", "ok")
	s.wantRows("a=1", "b=2", "b=3", "c=4")
	if !alone {
		t.Error("the row was last tried in company")
	}
}

func TestRowsOfOneKeyKeepTheirOrder(t *testing.T) {
	rows := []hbase.Row{row("t", "a", "1"), row("t", "b", "2"), row("t", "a", "3")}
	refuseFirstOnce := func(t *testing.T, thrown string) *scripted {
		s := newScripted(t)
		s.set(func(call *rpcCall) reply {
			if len(call.rows) < len(rows) {
				return reply{}
			}
			return reply{throwRows: map[int]string{0: thrown}}
		})
		return s
	}
	t.Run("retried by Write", func(t *testing.T) {
		s := refuseFirstOnce(t, "RegionTooBusyException: over the limit")
		mustWrite(t, s.client(time.Minute), rows...)
		s.wantRows("b=2", "a=3", "a=1", "a=3")
	})
	t.Run("left to the caller", func(t *testing.T) {
		s := refuseFirstOnce(t, "IOException: disk")
		bolttest.WantOutcomes(t, s.client(time.Minute).Write(t.Context(), rows), "unavailable disk", "ok", "unavailable disk")
	})
}

func TestDamagedReplyConfirmsNothing(t *testing.T) {
	done := func(i uint32) *pb.ResultOrException { return &pb.ResultOrException{Index: &i, Result: &pb.Result{}} }
	for name, results := range map[string][]*pb.ResultOrException{
		"empty":        nil,
		"short":        {done(0)},
		"repeated":     {done(0), done(0)},
		"out of range": {done(0), done(2)},
		"no index":     {done(1), {Result: &pb.Result{}}},
		"no outcome":   {done(0), {Index: new(uint32(1))}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScripted(t)
			s.set(func(call *rpcCall) reply {
				if call.method != "Multi" {
					return reply{}
				}
				return reply{message: multiResponse(results)}
			})
			err := s.client(time.Minute).Write(t.Context(), []hbase.Row{row("t", "a", "1"), row("t", "b", "2")})
			bolttest.WantOutcomes(t, err, "unavailable damaged", "unavailable damaged")
		})
	}
}

func TestScanGoesOnPastEmptyReplies(t *testing.T) {
	s := newScripted(t)
	var closed bool
	s.set(func(call *rpcCall) reply {
		var req pb.ScanRequest
		if err := proto.Unmarshal(call.param, &req); err != nil {
			t.Error(err)
		}
		more := &pb.ScanResponse{ScannerId: new(uint64(7)), MoreResultsInRegion: new(true)}
		switch {
		case req.GetCloseScanner():
			closed = true
		case req.GetScannerId() == 7:
			more.CellsPerResult = []uint32{1}
			return reply{message: more, cells: keyValue("far", "d", "v", "1")}
		case len(req.GetScan().GetStartRow()) == 0:
			return reply{message: more}
		}
		return reply{}
	})
	rows, err := scan(t, s.client(time.Minute), hbase.ScanSpec{Table: "t"})
	if err != nil || len(rows) != 1 || string(rows[0].Key) != "far" || !closed {
		t.Errorf("got %v, %v; scanner closed: %v", rows, err, closed)
	}
}

func TestSlowScanIsNoOutage(t *testing.T) {
	t.Parallel()
	s := newScripted(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var scans, pings int
	s.set(func(call *rpcCall) reply {
		if call.method == "Get" {
			pings++
			if pings == 6 { // four make one timeout
				cancel()
			}
		} else if !bytes.Contains(call.param, []byte("hbase:meta")) {
			scans++
			return reply{ignore: true}
		}
		return reply{}
	})
	for _, err := range s.client(4*time.Second).Scan(ctx, hbase.ScanSpec{Table: "t"}) {
		bolttest.WantError(t, err, "cancel")
	}
	s.set(nil)
	if scans != 1 || pings < 6 {
		t.Errorf("%d scans and %d pings, want one scan that outlasts six pings", scans, pings)
	}
}

func TestZooKeeperTrouble(t *testing.T) {
	const absent = "127.0.0.1:1" // below the ports that other tests are given
	for cause, addr := range map[string]string{
		"connection refused": absent,
		"no answer":          listen(t, func(c net.Conn) { _, _ = io.Copy(io.Discard, c) }),
		"not a ZooKeeper":    listen(t, func(net.Conn) {}),
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			cfg := hbase.Config{ZooKeeper: addr, Timeout: brief}
			failsWith(t, open(t, cfg), cause, row("t", "a", "1"))
			bolttest.WantError(t, hbase.Check(t.Context(), cfg), "ZooKeeper at "+addr+" is unreachable")
		})
	}
	t.Run("one of the quorum is enough", func(t *testing.T) {
		cfg := hbase.Config{ZooKeeper: absent + ", " + newScripted(t).zooKeeper, Timeout: time.Minute}
		for range 8 { // the order is random
			if err := hbase.Check(t.Context(), cfg); err != nil {
				t.Fatal(err)
			}
		}
	})
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func TestLibrariesLogToSlogOnly(t *testing.T) {
	var global, own lockedBuffer
	logrus.SetOutput(&global)
	defer logrus.SetOutput(os.Stderr)
	s := newScripted(t)
	log := slog.New(slog.NewTextHandler(&own, &slog.HandlerOptions{Level: slog.LevelDebug}))
	c, err := hbase.Open(hbase.Config{ZooKeeper: s.zooKeeper, Timeout: brief}, log)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()

	s.set(func(*rpcCall) reply { return reply{hangUp: true} })
	failsWith(t, c, "EOF", row("t", "a", "1"))
	logrus.Error("the program's own")
	if formatter, ok := logrus.StandardLogger().Formatter.(*logrus.TextFormatter); !ok {
		t.Errorf("logrus's formatter has been replaced: %v", formatter)
	}

	if got := global.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "the program's own") {
		t.Errorf("logrus printed %q, want only the program's line", got)
	}
	eventually(t, func() error {
		if got := own.String(); !strings.Contains(got, "HBase connection ended") {
			return fmt.Errorf("slog got only %q", got)
		}
		return nil
	})
	if got := own.String(); strings.Count(got, "level=DEBUG") != strings.Count(got, "level=") {
		t.Errorf("slog got more than debug lines: %s", got)
	}
}
