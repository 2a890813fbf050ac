package stage

import (
	"errors"
	"slices"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/record"
)

// Cleaning is a source's `extract` and `clean`.
type Cleaning struct {
	rules []rule
	Masks bool // some rule is a mask
	Drops bool // some rule is a drop

	extractRules, maskRules []rule // subsets of rules
	masking                 masking
}

// A rule makes the step that applies it in one task.
type rule func(*conf.Env, *cleanTask) (step, error)

// A cleanTask is what the steps of one task share.
type cleanTask struct {
	*Parser
	extractions []extraction    // from the current record, if the source has a mask
	maskers     []*recordMasker // in their order
}

// A step changes a record, or returns ErrDropped. It must not write to the elements of Fields, which other records may
// share.
type step func(*record.Record) error

// ErrDropped is returned for a record that is to be acked and not emitted.
var ErrDropped = errors.New("a rule has dropped the record")

// ReadCleaning reads the source's `extract` and `clean`. Call it once p is complete.
func (c *Cleaning) ReadCleaning(source *conf.Map, p *Parsing) {
	for name, v := range source.Get("extract").Map().All() {
		c.rules = append(c.rules, readExtract(name, v, p, len(c.rules) == 0))
	}
	c.extractRules = slices.Clone(c.rules)
	kinds := []string{"drop", "set", "mask"}
	source.ItemKeys("clean", kinds...)
	for _, item := range source.Get("clean").List() {
		m := item.Map()
		switch kind, v := m.OneOf(kinds...); kind {
		case "drop":
			c.rules = append(c.rules, readDrop(v, p))
			c.Drops = true
		case "set":
			c.rules = append(c.rules, readSet(v.Map(), p, c))
		case "mask":
			c.rules, c.Masks = append(c.rules, readMask(v.Map(), &c.masking)), true
			c.maskRules = append(c.maskRules, c.rules[len(c.rules)-1])
		}
		m.Close()
	}
	p.Format = c.masking.guard(p.Format)
	p.hasMask, p.newMaskers = c.Masks, c.masking.makers
	if c.Masks && p.keepUnparsed {
		source.Get("on_error").Failf("a record that does not parse cannot be masked by field, so a source with a mask " +
			"must not store it: remove this key")
	}
}

// A Cleaner cleans the records of one source, on one goroutine.
type Cleaner []step

// NewCleaner returns the cleaner of one task.
func (s *Stages) NewCleaner(env *conf.Env) (Cleaner, error) {
	p := s.newParser(env)
	steps, err := (&cleanTask{Parser: p}).newSteps(env, s.rules)
	if s.Masks {
		steps = append(steps, (&idMasker{added: p.addFields.Names}).apply)
	}
	return steps, err
}

func (task *cleanTask) newSteps(env *conf.Env, rules []rule) (steps Cleaner, err error) {
	steps = make(Cleaner, len(rules))
	for i, newStep := range rules {
		if steps[i], err = newStep(env, task); err != nil {
			return nil, err
		}
	}
	return steps, nil
}

// Clean applies the rules in their order. It returns ErrDropped if a rule drops the record.
func (c Cleaner) Clean(r *record.Record) error {
	for _, apply := range c {
		if err := apply(r); err != nil {
			return err
		}
	}
	return nil
}
