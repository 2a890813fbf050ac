package elastic

import (
	"regexp"
	"strconv"
	"sync"
	"time"
)

// versions numbers a client's bulk requests, so that a request that was given up cannot undo a later one if a slow node
// carries it out after all: the server refuses a document whose version is below the stored one.
//
// The numbers follow the clock, so that they go on rising after a restart. Nothing depends on clocks agreeing: a request
// whose reply is read learns the stored version from the refusal, and is sent again with a higher one.
type versions struct {
	mu   sync.Mutex
	last int64
}

func (v *versions) next() int64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.last = max(v.last+1, time.Now().UnixMicro())
	return v.last
}

// storedVersion is anchored at the end, because the reason starts with the document's id.
var storedVersion = regexp.MustCompile(`current version \[(\d+)\] is higher than the one provided \[\d+\]$`)

// catchUp reports whether a document was refused for its version, and if so makes the next one high enough.
func (v *versions) catchUp(why *Error) bool {
	m := storedVersion.FindStringSubmatch(why.Reason)
	if why.Type != "version_conflict_engine_exception" || m == nil {
		return false
	}
	stored, err := strconv.ParseInt(m[1], 10, 63) // a larger one would leave no room to count on
	if err != nil {
		return false
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.last = max(v.last, stored)
	return true
}
