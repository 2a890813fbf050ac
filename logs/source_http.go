package logs

import (
	"golang.org/x/text/encoding"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/spout/tail"
	"github.com/topo/topo/topology"
)

const defaultHTTPAddr = "127.0.0.1:7670"

// httpInput is a source's `http`.
type httpInput struct {
	listening
	encoding encoding.Encoding
	// newFramer is nil unless a body is read as a file is, with a header and with records of several lines.
	newFramer func() tail.Framer
}

func readHTTPInput(m *conf.Map) input {
	in := &httpInput{listening: readListening(m, defaultHTTPAddr), encoding: readEncoding(m)}
	m.Close()
	conf.Validate(m, in.inline)
	return in
}

func (in *httpInput) addSpout(t *topology.Topology, s *Source, once bool, opts []topology.Option) topology.Stream[Record] {
	return addListener(t, s, once, opts, &in.listening, postedLines, func(topology.Task) func(postedLine) Record {
		ids, text := newArrivals(), textDecoder(in.encoding)
		bodies := in.bodyFramer()
		return func(line postedLine) Record {
			r := Record{
				Message: text(line.Data),
				Origin:  Origin{Host: line.From, File: validText(line.Path), Offset: int64(line.Number)},
				Raw:     line.Data,
			}
			if bodies != nil {
				bodies.frame(&r, line)
			}
			if line.Key == "" {
				r.ID, r.Time = ids.nextID(), line.Arrived
			} else { // it gets no time here, since a row's place must not depend on when the request was sent again
				r.ID = layout.SenderID([]string{s.name, line.Path, line.Key}, r.Origin.Offset, r.Raw)
			}
			return r
		}
	})
}
