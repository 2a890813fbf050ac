package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/topo/topo/logs"
)

// explainEmpty prints a note on each flag that may not mean what the user intended, after a query that found nothing.
// Without such a note, an empty answer looks like proof that a record never arrived.
func explainEmpty(ctx context.Context, reader *logs.Reader, q logs.Query) error {
	for _, key := range q.Keys {
		if strings.Contains(key, ",") {
			note("%q is taken as one key: repeat --key for several", key)
		}
	}
	for _, text := range q.Texts {
		if strings.ContainsAny(text, "*|") {
			note("--text is not a pattern: %q must occur as it is written", text)
		}
	}
	unfiltered := logs.Query{Systems: q.Systems, Keys: q.Keys, From: q.From, To: q.To}
	var checked []string
	for _, f := range q.Fields {
		if slices.Contains(checked, f.Name) {
			note("a record must have every --field, and so each value of %q: run a query for each", f.Name)
			continue
		}
		checked = append(checked, f.Name)
		switch found, err := reader.HasField(ctx, unfiltered, f.Name); {
		case err != nil:
			return err
		case found:
		case slices.Contains([]string{"host", "file", "topic", "partition", "offset"}, f.Name):
			note(`none of the records searched has a field %q: did you mean "origin.%s"?`, f.Name, f.Name)
		default:
			note("none of the records searched has a field %q", f.Name)
		}
	}
	return nil
}
