package layout

import (
	"strconv"
	"time"
)

// At returns an id from SenderID with a hash that also covers a time, for records that differ in nothing else.
func (id ID) At(t time.Time) string {
	return withHash(id.Place, contentSign, contentDigits, strconv.AppendInt([]byte(id.Content), t.UnixMilli(), 10), "")
}
