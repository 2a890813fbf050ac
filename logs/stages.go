package logs

import (
	"cmp"
	"log/slog"

	"github.com/topo/topo/logs/internal/conf"
)

// stages does to a source's records what its bolts do, outside a topology and on one goroutine.
type stages struct {
	open    func(*Record) error // or nil
	parser  *parser
	cleaner cleaner
}

func (s *Source) newStages() (*stages, error) {
	p, parseErr := conf.Resolve(s.parsing.newParser)
	steps, cleanErr := conf.Resolve(s.newCleaner)
	return &stages{s.opener(slog.New(slog.DiscardHandler)), p, steps}, cmp.Or(parseErr, cleanErr)
}

// apply returns errDropped for a record that a rule drops, and any other error for one that would be a dead letter.
func (s *stages) apply(r *Record) error {
	if s.open != nil {
		if err := s.open(r); err != nil {
			return err
		}
	}
	if err := s.parser.parse(r); err != nil {
		return err
	}
	return s.cleaner.clean(r)
}
