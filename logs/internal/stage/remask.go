package stage

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/logs/internal/record"
)

// A Remasker applies a source's present masks to records that have been cleaned before, perhaps under other masks or
// none. It runs on one goroutine.
type Remasker struct {
	parser          *Parser
	extracts, masks Cleaner
	ids             idMasker
	before, after   []byte
}

// NewRemasker returns a remasker for one goroutine.
func (s *Stages) NewRemasker(env *conf.Env) (*Remasker, error) {
	p := s.newParser(env)
	task := &cleanTask{Parser: p}
	extracts, extractsErr := task.newSteps(env, s.extractRules)
	masks, masksErr := task.newSteps(env, s.maskRules)
	return &Remasker{parser: p, extracts: extracts, masks: masks, ids: idMasker{added: p.addFields.Names}}, cmp.Or(extractsErr, masksErr)
}

// Apply masks the record, and reports whether its stored form has changed.
func (k *Remasker) Apply(r *record.Record) (changed bool, _ error) {
	hadRaw := len(r.StoredRaw()) > 0
	k.before = r.AppendJSON(k.before[:0])
	k.hideTime(r)
	// Extracting from a copy tells the masks which texts the record's extracted values were cut from.
	if err := cmp.Or(k.extracts.Clean(new(*r)), k.masks.Clean(r)); err != nil {
		return false, err
	}
	k.after = r.AppendJSON(k.after[:0])
	if id := layout.SplitID(r.ID); bytes.Equal(k.before, k.after) && (id.Masked() || !id.HasHash()) {
		return hadRaw, nil
	}
	return true, k.ids.apply(r)
}

// hideTime rewrites a time_error that quotes the time's text, as a source with a mask would have written it.
func (k *Remasker) hideTime(r *record.Record) {
	why, _ := r.Field(record.TimeErrorField)
	if !strings.HasPrefix(why, `cannot read "`) {
		return
	}
	var cause error
	if strings.HasSuffix(why, logtime.ErrNoZone.Error()) {
		cause = logtime.ErrNoZone
	}
	r.SetField(record.TimeErrorField, k.parser.redactedTimeError(cause).Error())
}

// MaskID gives a record that the caller has rewritten the id that belongs to its new content.
func (k *Remasker) MaskID(r *record.Record) error { return k.ids.apply(r) }

// CheckReadable refuses a stored record that a source with a mask would not have kept: one that could not be decoded or
// parsed, or a part of a split record. A mask may have missed a secret in it.
func CheckReadable(r *record.Record) error {
	if kindOf(r) > openEnd {
		return fmt.Errorf("a mask cannot be sure of reading the record %s, which is only a part of a longer one", r.ID)
	}
	for _, flag := range []string{record.EncodingErrorField, record.ParseErrorField} {
		if _, flagged := r.Field(flag); flagged {
			return fmt.Errorf("a mask cannot be sure of reading the record %s, which has the field %s", r.ID, flag)
		}
	}
	return nil
}
