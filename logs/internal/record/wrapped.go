package record

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/topo/topo/logs/internal/format"
	"github.com/topo/topo/logs/internal/jsontext"
	"github.com/topo/topo/logs/internal/layout"
)

// maxCarriedDepth is how deep the JSON from an earlier hop may be nested.
const maxCarriedDepth = 10_000

// IsWrapped reports whether an unparsed record's text is the JSON of a whole record, as an earlier hop writes it with
// `value: json`. The test is safe because only a record with a carried identity has a system before it is parsed, and
// no log line begins with the id that it will be given. The ids are compared without their bindings, which each hop
// replaces.
func (r *Record) IsWrapped() bool {
	rest, ok := strings.CutPrefix(r.Message, `{"id":`)
	if !ok || r.System == "" {
		return false
	}
	id := layout.SplitID(r.ID)
	quoted := jsontext.AppendString(make([]byte, 0, 64), cmp.Or(id.Place, id.Extra))
	return strings.HasPrefix(rest, string(quoted[:len(quoted)-1]))
}

// Unwrap replaces the text of a wrapped record by the message and the fields that it holds.
func (r *Record) Unwrap() error {
	if format.DeeperThan(maxCarriedDepth, r.Message) {
		return errors.New("the record's JSON is nested too deep")
	}
	inner, err := Decode(r.Message)
	if err != nil {
		return fmt.Errorf("the record's headers are a kafka sink's, but %w", err)
	}
	r.Message, r.Fields = inner.Message, inner.Fields
	if len(r.Raw) == 0 && !r.OmitRaw && r.Message != "" {
		r.Raw = []byte(r.Message)
	}
	return nil
}
