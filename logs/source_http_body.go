package logs

import (
	"bytes"
	"context"
	"io"
	"slices"
	"time"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/topo/topo/spout/http"
	"github.com/topo/topo/spout/listen"
	"github.com/topo/topo/spout/tail"
	"github.com/topo/topo/topology"
)

// A postedLine is a line with the body that it is of.
type postedLine struct {
	http.Line
	body []byte
}

// lineServer is what the HTTP spout can do.
type lineServer interface {
	topology.Spout[http.Line, http.Receipt]
	io.Closer
	Partway() bool
}

type postedSpout struct{ lineServer }

func postedLines(cfg listen.Config) topology.SpoutFactory[postedLine, http.Receipt] {
	return func(ctx context.Context, task topology.Task) (topology.Spout[postedLine, http.Receipt], error) {
		server, err := http.Spout(cfg)(ctx, task)
		if err != nil {
			return nil, err
		}
		return postedSpout{server.(lineServer)}, nil
	}
}

func (s postedSpout) Next(ctx context.Context) (postedLine, http.Receipt, error) {
	line, receipt, err := s.lineServer.Next(ctx)
	return postedLine{line, receipt.Body()}, receipt, err
}

// A bodyFramer reads the body of each request as a file, and gives each record to the line on which it begins.
type bodyFramer struct {
	settings tail.Config
	// These are of the request that the last line was of.
	body    *byte
	arrived time.Time
	records []tail.Record
	failed  bool
}

// bodyFramer returns nil if each line is a record.
func (in *httpInput) bodyFramer() *bodyFramer {
	if in.newFramer == nil {
		return nil
	}
	name, _ := htmlindex.Name(in.encoding) // it came from the index
	return &bodyFramer{settings: tail.Config{Encoding: name, NewFramer: in.newFramer, MaxRecordBytes: tail.MaxRecordBytes}}
}

func (b *bodyFramer) frame(r *Record, line postedLine) {
	if body := line.body; &body[0] != b.body || !line.Arrived.Equal(b.arrived) {
		*b = bodyFramer{settings: b.settings, body: &body[0], arrived: line.Arrived}
		for record, err := range tail.Records(bytes.NewReader(body), b.settings) {
			b.failed = b.failed || err != nil || record.Cut
			b.records = append(b.records, record)
		}
	}
	if b.failed { // each line is parsed as it is
		return
	}
	i, found := slices.BinarySearchFunc(b.records, line.Number, func(r tail.Record, n int) int { return r.Number - n })
	if !found {
		r.Header = noRecord
		return
	}
	r.Message, r.Raw, r.Header = b.records[i].Text, b.records[i].Raw, b.records[i].Header
}
