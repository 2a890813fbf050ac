package elastic

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/topology"
)

// maxReason bounds a reason, in which the server may quote a whole field.
const maxReason = 1000

// Error is the server's refusal of a request, or of one document in it. Find it with [errors.As].
type Error struct {
	// Status is an HTTP status.
	Status int
	// Type is the server's name for the error, such as "index_not_found_exception". It is empty if the reply has
	// none, as when it comes from a proxy.
	Type string
	// Reason is the server's explanation, followed by that of the deepest cause.
	Reason string
}

func (e *Error) Error() string {
	text := fmt.Sprintf("%s (%d)", cmp.Or(e.Type, http.StatusText(e.Status), "status"), e.Status)
	if e.Reason != "" {
		text += ": " + e.Reason
	}
	switch e.Status {
	case http.StatusUnauthorized:
		text += "; check the user name and the password, or the API key"
	case http.StatusRequestEntityTooLarge:
		text += "; the limit is the server's http.max_content_length, or a proxy's"
	}
	return text
}

// cause is an error as the server writes it.
type cause struct {
	Type      string  `json:"type"`
	Reason    string  `json:"reason"`
	CausedBy  *cause  `json:"caused_by"`
	RootCause []cause `json:"root_cause"`
}

// refusal returns the error in the reply to a whole request. It quotes nothing from a reply that is not in the server's
// format, because a proxy's error page may repeat the request's headers.
func refusal(status int, reply []byte) *Error {
	var body struct {
		Error *cause `json:"error"`
	}
	_ = json.Unmarshal(reply, &body) // the status alone will do
	return body.Error.toError(status)
}

func (c *cause) toError(status int) *Error {
	if c == nil {
		return &Error{Status: status}
	}
	deepest := c
	if c.CausedBy == nil && len(c.RootCause) > 0 {
		deepest = &c.RootCause[0]
	}
	for deepest.CausedBy != nil {
		deepest = deepest.CausedBy
	}
	reason := printable.Clip(c.Reason, maxReason)
	if !strings.Contains(c.Reason, deepest.Reason) {
		reason += ": " + printable.Clip(deepest.Reason, maxReason)
	}
	return &Error{Status: status, Type: c.Type, Reason: reason}
}

// setUpFaults are phrases that identify a fault of the cluster, although its status and type are those of a bad
// document.
var setUpFaults = []string{
	"this action would add", // shards, past the cluster's limit
	"documents in the",      // shard, or index, past Lucene's limit
	"no write index is defined",
	"data stream",
	"pipeline with id",
}

// blamesContent reports whether the refusal is caused by the content that was sent, so that a retry would fail too.
func (e *Error) blamesContent() bool {
	if e.Type == "illegal_argument_exception" || e.Type == "validation_exception" {
		own := e.Reason
		if i := strings.IndexAny(own, `["'`); i >= 0 {
			own = own[:i] // the rest may quote the document, which must not be able to block an index
		}
		if slices.ContainsFunc(setUpFaults, func(words string) bool { return strings.Contains(own, words) }) {
			return false
		}
	}
	return e.Status == http.StatusBadRequest || e.Status == http.StatusRequestEntityTooLarge ||
		e.Type == "fail_processor_exception"
}

// isBusy reports whether the server is overloaded, and might accept a smaller request. A full disk also gives 429.
func isBusy(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status == http.StatusTooManyRequests && e.Type != "cluster_block_exception"
}

// outcome returns the result for a document that the server has refused individually.
func (e *Error) outcome(index string) error {
	switch {
	case e.Type == "index_closed_exception":
		return topology.Permanent(fmt.Errorf("index %s is closed; open it, then replay the dead letter: %w", index, e))
	case e.blamesContent():
		return topology.Permanent(fmt.Errorf("index %s refuses the document: %w", index, e))
	}
	return topology.Unavailable(fmt.Errorf("index %s takes no writes: %w", index, e))
}
