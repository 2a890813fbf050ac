package logs

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/topology"
)

// A remasker applies a source's present masks to records that have been cleaned before, perhaps under other masks or
// none. It runs on one goroutine.
type remasker struct {
	parser          *parser
	extracts, masks cleaner
	ids             idMasker
	before, after   []byte
}

func (s *Source) newRemasker(env *conf.Env) (*remasker, error) {
	p, err := s.parsing.newParser(env)
	if err != nil {
		return nil, err
	}
	task := &cleanTask{parser: p}
	extracts, extractsErr := task.newSteps(env, s.cleaning.extractRules)
	masks, masksErr := task.newSteps(env, s.cleaning.maskRules)
	return &remasker{parser: p, extracts: extracts, masks: masks, ids: idMasker{added: p.addNames}}, cmp.Or(extractsErr, masksErr)
}

// apply reports whether what is stored of the record has changed.
func (k *remasker) apply(r *Record) (changed bool, _ error) {
	hadRaw := len(r.storedRaw()) > 0
	k.before = r.appendJSON(k.before[:0])
	k.hideTime(r)
	// Extracting from a copy tells the masks which texts the record's extracted values were cut from.
	if err := cmp.Or(k.extracts.clean(new(*r)), k.masks.clean(r)); err != nil {
		return false, err
	}
	k.after = r.appendJSON(k.after[:0])
	if id := layout.SplitID(r.ID); bytes.Equal(k.before, k.after) && (id.Masked() || !id.HasHash()) {
		return hadRaw, nil
	}
	return true, k.ids.apply(r)
}

// hideTime rewrites a time_error that quotes the time's text, as a source with a mask would have written it.
func (k *remasker) hideTime(r *Record) {
	why, _ := r.Field(timeErrorField)
	if !strings.HasPrefix(why, `cannot read "`) {
		return
	}
	var cause error
	if strings.HasSuffix(why, logtime.ErrNoZone.Error()) {
		cause = logtime.ErrNoZone
	}
	*r = r.WithField(timeErrorField, k.parser.hideTime(cause).Error())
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
