package search

import "time"

// MayHaveExpired reports whether DeleteAfter can have removed a record with this time, which did not arrive before the
// other. Either is zero if it is not known.
func (s *Spec) MayHaveExpired(recordTime, earliestArrival time.Time) bool {
	year, month, day := recordTime.In(s.Zone).Date()
	period, now := s.Roll.periodOfDate(year, int(month), day, s.Zone), time.Now()
	if recordTime.IsZero() || !period.plausible(now) || !earliestArrival.IsZero() && period.ahead(earliestArrival) {
		return now.Sub(earliestArrival) >= s.DeleteAfter // it ages by its arrival
	}
	return period.olderThan(s.DeleteAfter, now)
}
