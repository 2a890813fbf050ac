package source

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/stage"
)

// A Parser does the work of a source's parse bolt, on one goroutine.
type Parser struct {
	parser *stage.Parser
	log    *slog.Logger
	open   func(*record.Record) error // takes a record's text out of its envelope; or nil
	events bool                       // the records need finalID
}

// NewTaskParser expands the variables that parsing needs.
func (s *Source) NewTaskParser(log *slog.Logger) (*Parser, error) {
	parser, err := s.NewParser()
	p := &Parser{parser: parser, log: log, open: s.Opener(log)}
	if in, ok := s.Input.(*Flume); ok && in.events.idByDefault {
		p.events = true
	}
	return p, err
}

// Parse returns stage.ErrDropped for a header or a comment, and any other error for a record that is to be a dead letter.
func (p *Parser) Parse(r *record.Record) error {
	if p.open != nil {
		opened := *r // a copy, so that only this branch moves a record to the heap
		if err := p.open(&opened); err != nil {
			return err
		}
		*r = opened
	}
	reference := r.Time
	if err := p.parser.Parse(r); err != nil {
		return err
	}
	if p.events {
		r.ID = finalID(r, reference)
	}
	p.parser.WarnOnce(p.log, r)
	return nil
}

// Locate adds to a record's error where the record came from. A source with a mask leaves out a host and a file that
// the sender has named, since those are not masked yet.
func (s *Source) Locate(err error, from record.Origin) error {
	switch {
	case from.Topic != "":
		return fmt.Errorf("%w (from %s[%d], offset %d)", err, from.Topic, from.Partition, from.Offset)
	case s.OwnOrigin:
		return fmt.Errorf("%w (from %s, offset %d)", err, from.File, from.Offset)
	case s.Masks || from.Host+from.File == "":
		return err
	}
	return fmt.Errorf("%w (from %.200q)", err, strings.Trim(from.Host+":"+from.File, ":"))
}

// A Chain parses and cleans a source's records as its bolts do, but outside a topology and on one goroutine.
type Chain struct {
	*Parser
	cleaner stage.Cleaner
}

// NewChain returns a chain that logs nothing, and that leaves a Flume event's id as it is.
func (s *Source) NewChain() (*Chain, error) {
	p, parseErr := s.NewQuietParser()
	steps, cleanErr := conf.Resolve(s.NewCleaner)
	return &Chain{p, steps}, cmp.Or(parseErr, cleanErr)
}

// NewQuietParser returns a parser that logs nothing, and that leaves a Flume event's id as it is.
func (s *Source) NewQuietParser() (*Parser, error) {
	p, err := s.NewTaskParser(slog.New(slog.DiscardHandler))
	p.events = false
	return p, err
}

// Apply returns stage.ErrDropped for a record that a rule drops, and any other error for one that would be a dead letter.
func (s *Chain) Apply(r *record.Record) error {
	if err := s.Parse(r); err != nil {
		return err
	}
	return s.cleaner.Clean(r)
}
