package elastic

import (
	"regexp"
	"strconv"
	"sync"
	"time"
)

// versions numbers a client's bulk requests. The server refuses a document whose version is below the stored one, so an
// abandoned request that a slow node executes late cannot undo a later request.
//
// The numbers follow the clock, so that they keep rising after a restart. Clocks need not agree: when a live request is
// refused, the client learns the stored version from the refusal, and sends the document again with a higher version.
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

// catchUp reports whether a document was refused for its version, and if so raises the next version above the stored
// one.
func (v *versions) catchUp(why *Error) bool {
	m := storedVersion.FindStringSubmatch(why.Reason)
	if why.Type != "version_conflict_engine_exception" || m == nil {
		return false
	}
	stored, err := strconv.ParseInt(m[1], 10, 63) // 63 bits, to leave room for later versions
	if err != nil {
		return false
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.last = max(v.last, stored)
	return true
}
