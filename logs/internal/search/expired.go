package search

import "time"

// MayHaveExpired reports whether DeleteAfter can have removed a record with this time, which did not arrive before the
// other. Either is zero if it is not known.
func (s *Spec) MayHaveExpired(recordTime, earliestArrival time.Time) bool {
	from := recordTime
	if from.IsZero() || !earliestArrival.IsZero() && earliestArrival.Before(from) { // it ages by its arrival
		from = earliestArrival
	}
	year, month, day := from.In(s.Zone).Date()
	if period := s.Roll.periodOfDate(year, int(month), day, s.Zone); !period.End.IsZero() {
		from = period.End
	}
	return time.Since(from) >= s.DeleteAfter
}
