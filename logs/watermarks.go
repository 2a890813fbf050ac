package logs

import (
	"log/slog"
	"sync"
	"time"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/topology"
)

// Watermarks is [topology.Watermarks] for [Source.Read], by the time that [Source.Parse] will give each record. Only the
// spout knows the partitions, so each record is parsed there too.
//
// A record moves no watermark if it does not parse, or if its own time cannot be read: the source's time, which it gets
// instead, can be far ahead of its neighbours'.
func (s *Source) Watermarks(delay time.Duration) topology.Option {
	parsers := sync.Pool{New: func() any {
		p, err := conf.Resolve(s.parsing.newParser)
		if err != nil { // and the parse stage, which reports it, does not start
			return nil
		}
		return &parseBolt{parser: p, open: s.opener(slog.New(slog.DiscardHandler))}
	}}
	return topology.Watermarks(func(r Record) time.Time {
		b, ok := parsers.Get().(*parseBolt)
		if !ok {
			return time.Time{}
		}
		defer parsers.Put(b)
		if b.open != nil && b.open(&r) != nil || b.parse(&r) != nil {
			return time.Time{}
		}
		for _, trouble := range []string{timeErrorField, parseErrorField, tombstoneField} {
			if _, ok := r.Field(trouble); ok {
				return time.Time{}
			}
		}
		return r.Time
	}, delay)
}
