package source

import (
	"bytes"
	"context"
	"io"
	"slices"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/format"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/spout/http"
	"github.com/topo/topo/spout/listen"
	"github.com/topo/topo/spout/tail"
	"github.com/topo/topo/topology"
)

const defaultHTTPAddr = "127.0.0.1:7670"

// HTTP is a source's `http`.
type HTTP struct {
	listening
	encoding encoding.Encoding
	// newFramer is nil unless a body is read as a file is, with a header and with records of several lines.
	newFramer func() tail.Framer
}

func readHTTPInput(m *conf.Map) Input {
	in := &HTTP{listening: readListening(m, defaultHTTPAddr), encoding: readEncoding(m)}
	m.Close()
	conf.Validate(m, in.inline)
	return in
}

// Connect configures the HTTP server.
func (in *HTTP) Connect(s *Source, _ topology.Task, _ bool) (Connection[PostedLine, http.Receipt], error) {
	cfg, err := conf.Resolve(in.settings)
	ids, text := newArrivals(), textDecoder(in.encoding)
	bodies := in.NewBodyFramer()
	toRecord := func(line PostedLine) record.Record {
		r := record.Record{
			Message: text(line.Data),
			Origin:  record.Origin{Host: line.From, File: record.ValidText(line.Path), Offset: int64(line.Number)},
			Raw:     line.Data,
		}
		if bodies != nil {
			bodies.Frame(&r, line)
		}
		if line.Key == "" {
			r.ID, r.Time = ids.nextID(), line.Arrived
		} else { // the record gets no time, since its row key must not depend on when the request was sent again
			r.ID = layout.SenderID([]string{s.Name, line.Path, line.Key}, r.Origin.Offset, r.Raw)
		}
		return r
	}
	return Connection[PostedLine, http.Receipt]{postedLines(cfg), toRecord}, err
}

// A PostedLine is a line, with the whole body of its request.
type PostedLine struct {
	http.Line
	Body []byte
}

// lineServer has the methods of the HTTP spout that postedSpout must pass on.
type lineServer interface {
	topology.Spout[http.Line, http.Receipt]
	io.Closer
	topology.PartwayReporter
}

type postedSpout struct{ lineServer }

func postedLines(cfg listen.Config) topology.SpoutFactory[PostedLine, http.Receipt] {
	return func(ctx context.Context, task topology.Task) (topology.Spout[PostedLine, http.Receipt], error) {
		server, err := http.Spout(cfg)(ctx, task)
		if err != nil {
			return nil, err
		}
		return postedSpout{server.(lineServer)}, nil
	}
}

func (s postedSpout) Next(ctx context.Context) (PostedLine, http.Receipt, error) {
	line, receipt, err := s.lineServer.Next(ctx)
	return PostedLine{line, receipt.Body()}, receipt, err
}

// A BodyFramer reads the body of each request as a file, so that a record can have a header and several lines.
type BodyFramer struct {
	settings tail.Config
	// These belong to the request of the previous line.
	body    *byte
	arrived time.Time
	records []tail.Record
	failed  bool
}

// NewBodyFramer returns nil if each line is a record.
func (in *HTTP) NewBodyFramer() *BodyFramer {
	if in.newFramer == nil {
		return nil
	}
	name, _ := htmlindex.Name(in.encoding) // the encoding came from htmlindex
	return &BodyFramer{settings: tail.Config{Encoding: name, NewFramer: in.newFramer, MaxRecordBytes: tail.MaxRecordBytes}}
}

// Frame gives r the record that begins on the line. If no record begins there, it marks r to be dropped.
func (b *BodyFramer) Frame(r *record.Record, line PostedLine) {
	if body := line.Body; &body[0] != b.body || !line.Arrived.Equal(b.arrived) {
		*b = BodyFramer{settings: b.settings, body: &body[0], arrived: line.Arrived}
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
		r.Header = format.NoRecord
		return
	}
	r.Message, r.Raw, r.Header = b.records[i].Text, b.records[i].Raw, b.records[i].Header
}
