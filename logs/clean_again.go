package logs

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/topology"
)

// A remasker applies a source's present masks to records that have been cleaned before, perhaps under other masks or
// none. It runs on one goroutine.
type remasker struct {
	masks         cleaner
	ids           idMasker
	before, after []byte
}

func (s *Source) newRemasker(env *conf.Env) (*remasker, error) {
	p, err := s.parsing.newParser(env)
	if err != nil {
		return nil, err
	}
	masks, err := (&cleanTask{parser: p}).newSteps(env, s.cleaning.maskRules)
	if err != nil {
		return nil, err
	}
	return &remasker{masks: masks, ids: idMasker{added: p.addNames}}, nil
}

// apply reports whether what is stored of the record has changed.
func (k *remasker) apply(r *Record) (changed bool, _ error) {
	hadRaw := len(r.storedRaw()) > 0
	k.before = r.appendJSON(k.before[:0])
	if err := k.masks.clean(r); err != nil {
		return false, err
	}
	k.after = r.appendJSON(k.after[:0])
	if id := layout.SplitID(r.ID); bytes.Equal(k.before, k.after) && (id.Masked() || !id.HasHash()) {
		return hadRaw, nil
	}
	return true, k.ids.apply(r)
}

// checkReadable refuses a record that was kept although it could not be decoded or parsed, before its source had a mask.
// A mask may have missed a secret in it.
func checkReadable(r *Record) error {
	for _, flag := range []string{encodingErrorField, parseErrorField} {
		if _, flagged := r.Field(flag); flagged {
			return fmt.Errorf("a mask cannot be sure of reading the record %s, which has the field %s", r.ID, flag)
		}
	}
	return nil
}

// replayGuard returns the options that apply the source's masks to a dead letter of a later stage when it is replayed.
// The letter may be older than they are.
func (s *Source) replayGuard() []topology.Option {
	if !s.cleaning.masks {
		return nil
	}
	return []topology.Option{topology.GuardReplays(func() (func(*Record) error, error) {
		k, err := conf.Resolve(s.newRemasker)
		return func(r *Record) error {
			_, err := k.apply(r)
			return cmp.Or(err, checkReadable(r))
		}, err
	})}
}
