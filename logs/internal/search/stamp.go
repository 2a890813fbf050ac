package search

import (
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// A document that cannot age with its index has a stamp, which consists of
// these members.
const (
	// ageFromField is what delete_after counts from: the end of the record's period if that is plausible, or else the
	// record's arrival.
	ageFromField = "age_from"
	// outlierField flags a document in the outliers index.
	outlierField = "outlier"
	// periodField names the period to whose index the outlier moves, once that
	// index exists.
	periodField = "period"
)

var stampMappings = object{
	ageFromField: object{"type": "date"}, outlierField: object{"type": "boolean"}, periodField: object{"type": "keyword"},
}

// dateLayout is read alike by every server, for the years 1 to 9999.
const dateLayout = "2006-01-02T15:04:05.000Z"

func date(t time.Time) string { return t.UTC().Format(dateLayout) }

// agesByDocument reports whether the index's period says nothing about the age of its documents.
func (a address) agesByDocument(now time.Time) bool { return !a.Period.dated() || a.Period.ahead(now) }

// stamp returns the JSON members, each preceded by a comma, that a record of
// the given period needs in the index.
func (a address) stamp(period Period, now time.Time) []byte {
	const start = `,"` + ageFromField + `":%q`
	const flag = `,"` + outlierField + `":true`
	switch {
	case !a.agesByDocument(now):
		return nil
	case a.Period.Name != outliers:
		return fmt.Appendf(nil, start, date(now))
	case period.plausible(now):
		return fmt.Appendf(nil, start+flag+`,"`+periodField+`":%q`, date(period.End), period.Name)
	}
	return fmt.Appendf(nil, start+flag, date(now))
}

func withStamp(doc, stamp []byte) []byte {
	if len(stamp) == 0 {
		return doc
	}
	return slices.Concat(doc[:len(doc)-1], stamp, []byte("}"))
}

// cutStamp reverses withStamp.
func cutStamp(doc []byte) (plain, stamp []byte) {
	for name, value := range gjson.ParseBytes(doc).ForEach {
		if stampMappings[name.Str] != nil {
			stamp = fmt.Appendf(stamp, ",%s:%s", name.Raw, value.Raw)
		} else {
			plain = fmt.Appendf(plain, ",%s:%s", name.Raw, value.Raw)
		}
	}
	return slices.Concat([]byte("{"), plain[min(1, len(plain)):], []byte("}")), stamp
}
