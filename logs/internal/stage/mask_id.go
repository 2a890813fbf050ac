package stage

import (
	"slices"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
)

// An idMasker is the last step of a source with a mask. A record's id has a hash of the original bytes, against which
// anyone who can read the record could test guesses at a hidden value. The idMasker replaces that hash. It runs on one
// goroutine.
//
// The new hash covers the record as it is stored, so that a stored record can be given the id that it would get if it
// were read again.
type idMasker struct {
	added  []string // the source's add_fields, which may differ from host to host
	fields []record.Field
	text   []byte
}

func (k *idMasker) apply(r *record.Record) error {
	id := layout.SplitID(r.ID)
	if !id.HasHash() {
		return nil
	}
	hashed := record.Record{System: r.System, Key: r.Key, Time: r.Time, Message: r.Message, Fields: k.fields[:0]}
	// An id from an earlier hop must cover everything that a producer can choose. Any other id leaves out what may
	// differ when a sender retries, and the wording of time_error.
	bound := id.Binding != ""
	if bound {
		hashed.Origin = r.Origin
	}
	for _, f := range r.Fields {
		switch {
		case f.Name == record.SystemField && r.System == record.OtherSystem:
			// Undo what a `systems` list does, since a sink's list may do it to the record later.
			hashed.System = f.Value
		case !slices.Contains(k.added, f.Name) && (bound || f.Name != record.FlumeTime && f.Name != record.TimeErrorField):
			hashed.Fields = append(hashed.Fields, f)
		}
	}
	k.text = hashed.AppendJSON(k.text[:0])
	r.ID = id.Mask(k.text)

	clear(hashed.Fields) // the fields would keep the record's text alive
	k.fields = hashed.Fields
	if len(k.text) > record.MaxScratch {
		k.text = nil
	}
	return nil
}
