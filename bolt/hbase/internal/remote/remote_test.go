package remote

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tsuna/gohbase/hrpc"
	"github.com/tsuna/gohbase/pb"
	"github.com/tsuna/gohbase/region"
	"google.golang.org/protobuf/proto"
)

func TestLayoutCoversEveryKeyOnce(t *testing.T) {
	at := func(start, stop string) Region { return Region{Start: []byte(start), Stop: []byte(stop), addr: "up"} }
	for want, regions := range map[string][]Region{
		"[-m:up m-:up]":             {at("", "m"), at("m", "")},
		"[-:]":                      nil,
		"[-c: c-m:up m-:]":          {at("c", "m")},
		"[-c:up c-m: m-:up]":        {at("", "c"), at("m", "")},
		"[-m:up m-t:up t-:up]":      {at("", "m"), at("", "c"), at("c", "m"), at("m", "t"), at("t", "")},
		"[-c:up c-m:up m-z:up z-:]": {at("", "c"), at("", "m"), at("c", "m"), at("m", "z")},
	} {
		l, err := (&catalog{listed: true, regions: regions}).layout("t")
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for i, r := range l.Regions {
			got = append(got, fmt.Sprintf("%s-%s:%s", r.Start, r.Stop, r.addr))
			if l.Find(r.Start) != i || l.Find(slices.Concat(r.Start, []byte{0})) != i {
				t.Errorf("%s: Find misses region %d", want, i)
			}
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

// The generated types are the judge of the hand-coded request.
func TestBothFormsOfPutsAgree(t *testing.T) {
	p := Puts{region: []byte("t,,1")}
	for i := range 300 { // past one byte of index
		for j := range i%3 + 1 {
			p.AddCell(fmt.Append(nil, "row", i), "d", fmt.Sprint("q", j), fmt.Append(nil, i*j), int64(i))
		}
		p.EndRow()
	}
	raw, err := proto.Marshal(p.header())
	if err != nil {
		t.Fatal(err)
	}
	var header pb.MultiRequest
	if err := proto.Unmarshal(raw, &header); err != nil {
		t.Fatal(err)
	}
	fast, slow := header.GetRegionAction()[0], p.inline().(*pb.MultiRequest).GetRegionAction()[0]
	if !proto.Equal(fast.GetRegion(), slow.GetRegion()) || len(fast.GetAction()) != 300 || len(slow.GetAction()) != 300 {
		t.Fatalf("the forms differ:\n%v\n%v", fast, slow)
	}
	for i, action := range fast.GetAction() {
		put, full := action.GetMutation(), slow.GetAction()[i].GetMutation()
		last := full.GetColumnValue()[len(full.GetColumnValue())-1].GetQualifierValue()[0]
		got := fmt.Sprintf("%d %v %d %s %s=%s@%d", action.GetIndex(), put.GetMutateType(), put.GetAssociatedCellCount(),
			full.GetRow(), last.GetQualifier(), last.GetValue(), last.GetTimestamp())
		if want := fmt.Sprintf("%d PUT %d row%d q%d=%d@%d", i, i%3+1, i, i%3, i*(i%3), i); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func FuzzReplies(f *testing.F) {
	f.Add(appendCell(nil, []byte("row"), "d", "q", []byte("value"), 1, Put))
	f.Add(appendBytes(nil, 1, appendBytes(nil, 1, appendBytes(appendNumber(nil, 1, 0), 2, nil))))
	f.Add([]byte("\xff\x00\x00\x00\x01xPBUF"))
	f.Fuzz(func(t *testing.T, b []byte) {
		serverIn(b)
		if _, rest, ok := cutCell(b); ok && len(b)-len(rest) < CellOverhead {
			t.Errorf("a cell of %d bytes", len(b)-len(rest))
		}
		_ = readResults(b, 1, func(row int, err error) {
			if row != 0 || err == nil {
				t.Errorf("row %d of 1 failed with %v", row, err)
			}
		})
	})
}

// These are the forms that region.NewClient has had.
func TestNewClientSuitsOtherVersions(t *testing.T) {
	type options struct{}
	type dialer = func(context.Context, string, string) (net.Conn, error)
	var got []any
	record := func(args ...any) hrpc.RegionClient {
		got = args
		return newClient(region.NewClient, "", region.MasterClient)
	}
	const service = region.RegionClient
	for _, tc := range []struct {
		constructor any
		want        []any
	}{
		{
			func(addr string, s region.ClientType, queue int, flush time.Duration, user string, read time.Duration,
				_ any, dial dialer, log *slog.Logger,
			) hrpc.RegionClient {
				return record(addr, s, queue, flush, user, read, dial == nil, log != nil)
			},
			[]any{"rs:1", service, 1, time.Duration(0), "topo", 24 * time.Hour, true, true},
		},
		{
			func(addr string, s region.ClientType, o *options) hrpc.RegionClient { return record(addr, s, o == nil) },
			[]any{"rs:1", service, true},
		},
		{
			func(addr string, s region.ClientType, o ...options) hrpc.RegionClient { return record(addr, s, len(o)) },
			[]any{"rs:1", service, 0},
		},
	} {
		newClient(tc.constructor, "rs:1", service)
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Error(diff)
		}
	}
}
