package remote

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tsuna/gohbase/pb"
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

// The generated types must read the hand-coded request as it was meant.
func TestPutsEncoding(t *testing.T) {
	p := NewPuts(&Region{Name: []byte("t,,1")})
	want := &pb.RegionAction{Region: specifier([]byte("t,,1"))}
	var wantCells, gotCells []string
	for i := range 300 { // past one byte of index
		key := fmt.Append(nil, "row", i)
		mutation := &pb.MutationProto{MutateType: pb.MutationProto_DELETE.Enum(), Row: key}
		if n := i % 4; n == 0 {
			p.DeleteRow(key)
		} else {
			for j := range n {
				p.AddCell(Put, key, "d", fmt.Sprint("q", j), fmt.Append(nil, i*j), int64(i))
				wantCells = append(wantCells, fmt.Sprintf("row%d d:q%d=%d@%d", i, j, i*j, i))
			}
			p.EndRow()
			mutation = &pb.MutationProto{MutateType: pb.MutationProto_PUT.Enum(), AssociatedCellCount: new(int32(n))}
		}
		want.Action = append(want.Action, &pb.Action{Index: new(uint32(i)), Mutation: mutation})
	}
	var got pb.MultiRequest
	if err := proto.Unmarshal(p.multiRequest(), &got); err != nil {
		t.Fatal(err)
	}
	if !proto.Equal(&got, &pb.MultiRequest{RegionAction: []*pb.RegionAction{want}}) {
		t.Errorf("got %v\nwant %v", &got, want)
	}
	for c, rest, ok := cutCell(p.cells); ok; c, rest, ok = cutCell(rest) {
		gotCells = append(gotCells, fmt.Sprintf("%s %s:%s=%s@%d", c.Row, c.Family, c.Qualifier, c.Value, c.Stamp))
	}
	if diff := cmp.Diff(wantCells, gotCells); diff != "" {
		t.Error(diff)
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

func TestReplyOfImpossibleSizeIsRefused(t *testing.T) {
	for reply, want := range map[string]string{
		"HTTP/1.1 400 Bad Request\r\n": "claims 1213486160 bytes",
		"\xff\xff\xff\xff":             "claims 4294967295 bytes",
		"\x01\x00\x00\x00cut":          "unexpected EOF", // 16 MiB is a possible size
	} {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			_, _ = io.WriteString(server, reply) // the client may hang up first
		}()
		err := (&conn{socket: client}).readResponses()
		client.Close()
		if !strings.Contains(err.Error(), want) {
			t.Errorf("the reply %q gave %v, want %q", reply, err, want)
		}
	}
}
