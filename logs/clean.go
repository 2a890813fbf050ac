package logs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/topology"
)

// cleaning is a source's `extract` and `clean`.
type cleaning struct {
	rules []rule
	masks bool     // one of them is a mask
	drops bool     // one of them is a drop
	wired sync.Map // of the topologies that have the stage

	extractRules, maskRules []rule // those of the rules that are of each kind
	masking                 masking
}

// A rule makes the step that applies it in one task.
type rule func(*conf.Env, *cleanTask) (step, error)

// A cleanTask is what the steps of one task share.
type cleanTask struct {
	*parser
	extractions []extraction    // from the record in hand, if the source has a mask
	maskers     []*recordMasker // in their order
}

// A step changes a record, whose Fields it must not write to, or returns errDropped.
type step func(*Record) error

var errDropped = errors.New("a rule has dropped the record")

func (c *cleaning) read(source *conf.Map, p *parsing) {
	for name, v := range source.Get("extract").Map().All() {
		c.rules = append(c.rules, readExtract(name, v, p, len(c.rules) == 0))
	}
	c.extractRules = slices.Clone(c.rules)
	for _, item := range source.Get("clean").List() {
		m := item.Map()
		switch kind, v := m.OneOf("drop", "set", "mask"); kind {
		case "drop":
			c.rules = append(c.rules, readDrop(v, p))
			c.drops = true
		case "set":
			c.rules = append(c.rules, readSet(v.Map(), p, c))
		case "mask":
			c.rules, c.masks = append(c.rules, readMask(v.Map(), &c.masking)), true
			c.maskRules = append(c.maskRules, c.rules[len(c.rules)-1])
		}
		m.Close()
	}
	p.format = c.masking.guard(p.format)
	p.discreet = c.masks
	if c.masks && p.keepUnparsed {
		source.Get("on_error").Failf("a record that does not parse cannot be masked by field, so a source with a mask " +
			"must not store it: remove this key")
	}
}

// Clean adds the bolt NAME.clean, which applies the source's `extract` and then its `clean` rules, in their order, to
// the records from [Source.Parse]. If the source has no rules, it adds nothing and returns the stream as it is.
//
// Up to here a record holds what a mask is to hide, so send the parsed stream nowhere else. Past here a masked value is
// in no part of the record, and the original bytes are gone.
func (s *Source) Clean(t *topology.Topology, parsed topology.Stream[Record]) topology.Stream[Record] {
	if len(s.cleaning.rules) == 0 {
		return parsed
	}
	s.cleaning.wired.Store(t, true)
	newBolt := func(_ context.Context, task topology.Task) (*cleanBolt, error) {
		if task.Index() == 0 {
			for _, warning := range s.parsing.warnings {
				task.Logger().Warn(warning)
			}
		}
		steps, err := conf.Resolve(s.newCleaner)
		return &cleanBolt{cleaner: append(steps, newCensus(task).count), dropped: task.Counter("dropped")}, err
	}
	return topology.AddBolt(t, s.name+".clean", s.Group(parsed), newBolt, append(s.boltPlacement(), s.replayGuard()...)...)
}

// checkCleaned refuses a topology that would pass over the source's rules.
func (s *Source) checkCleaned(t *topology.Topology) error {
	if _, wired := s.cleaning.wired.Load(t); wired || len(s.cleaning.rules) == 0 {
		return nil
	}
	return fmt.Errorf("the source %q has rules in extract or clean, and the topology has no stage for them: "+
		"give what Parse returns to the source's Clean", s.name)
}

// A cleaner cleans the records of one source, on one goroutine.
type cleaner []step

func (s *Source) newCleaner(env *conf.Env) (cleaner, error) {
	p, err := s.parsing.newParser(env)
	if err != nil {
		return nil, err
	}
	steps, err := (&cleanTask{parser: p}).newSteps(env, s.cleaning.rules)
	if s.cleaning.masks {
		steps = append(steps, (&idMasker{added: p.addNames}).apply)
	}
	return steps, err
}

func (task *cleanTask) newSteps(env *conf.Env, rules []rule) (steps cleaner, err error) {
	steps = make(cleaner, len(rules))
	for i, newStep := range rules {
		if steps[i], err = newStep(env, task); err != nil {
			return nil, err
		}
	}
	return steps, nil
}

func (c cleaner) clean(r *Record) error {
	for _, apply := range c {
		if err := apply(r); err != nil {
			return err
		}
	}
	return nil
}

type cleanBolt struct {
	cleaner
	dropped topology.Counter
	record  Record // the one in hand, kept here so that giving the steps its address allocates nothing
}

func (b *cleanBolt) Execute(ctx *topology.Context, r Record, out topology.Stream[Record]) error {
	b.record = r
	switch err := b.clean(&b.record); {
	case err == nil:
		out.Emit(ctx, b.record)
	case errors.Is(err, errDropped):
		b.dropped.Add(1)
	default:
		return topology.Permanent(err)
	}
	return nil
}
