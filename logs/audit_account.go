package logs

import (
	"cmp"
	"slices"

	"github.com/topo/topo/logs/internal/audit"
)

// An Account says what has become of the records of one Kafka partition, or of one file, in one sink.
type Account struct {
	Source string `json:"source"`
	Sink   string `json:"sink"`
	// Topic and Partition are set for a partition, and File for a file.
	Topic     string `json:"topic,omitempty"`
	Partition *int32 `json:"partition,omitempty"`
	File      string `json:"file,omitempty"`
	// Gone reports that the file no longer exists, so its records can be counted but not listed.
	Gone bool `json:"gone,omitempty"`

	AuditCounts
	// SurplusPrefixes are the beginnings of the ids of the surplus rows. Every row with such an id can be deleted.
	SurplusPrefixes []string `json:"surplus_prefixes,omitempty"`
	// Gaps are in order. Up to 1,000 of each fate are listed, and MoreGaps counts the others.
	Gaps     []Gap `json:"gaps"`
	MoreGaps int64 `json:"more_gaps,omitempty"`
}

// AuditCounts counts records by their fate.
type AuditCounts struct {
	Stored       int64 `json:"stored"`
	DeadLettered int64 `json:"dead_lettered"`
	// Dropped counts the records that a rule drops.
	Dropped int64 `json:"dropped"`
	// Expired counts the records that the sink's retention has removed.
	Expired int64 `json:"expired"`
	// Lost counts the records that Kafka removed before they were read. What was lost of a file is counted in
	// LostBytes.
	Lost      int64 `json:"lost"`
	LostBytes int64 `json:"lost_bytes"`
	// Unread counts the records that the pipeline has not acked yet.
	Unread int64 `json:"unread"`
	// Skipped counts the records that lie before the position at which the pipeline began.
	Skipped int64 `json:"skipped"`
	// Unknown counts the records that are not in the sink for a reason that cannot be seen. Either Kafka no longer has
	// the record, which a rule may have dropped, or the record belongs in a closed index.
	Unknown int64 `json:"unknown"`
	// Missing counts the records that the pipeline has acked, and for which none of the above holds.
	Missing int64 `json:"missing"`
	// Surplus counts the rows that hold a record of a file a second time, under another id.
	Surplus int64 `json:"surplus"`
	// NoRecord counts the offsets that hold no record to read, as after a transaction or compaction, at any time.
	NoRecord int64 `json:"no_record"`
}

// Add adds the other's counts to c.
func (c *AuditCounts) Add(other AuditCounts) {
	for fate, n := range other.byFate() {
		*c.byFate()[fate] += *n
	}
	c.LostBytes += other.LostBytes
	c.Surplus += other.Surplus
	c.NoRecord += other.NoRecord
}

func (c *AuditCounts) byFate() [audit.Fates]*int64 {
	return [audit.Fates]*int64{
		audit.Stored: &c.Stored, audit.DeadLettered: &c.DeadLettered, audit.Dropped: &c.Dropped, audit.Expired: &c.Expired,
		audit.Skipped: &c.Skipped, audit.Unread: &c.Unread, audit.Unknown: &c.Unknown, audit.Lost: &c.Lost,
		audit.Missing: &c.Missing,
	}
}

// A Gap is a run of records that have one fate, and are neither in the sink nor dead letters.
type Gap struct {
	// Fate is expired, lost, unread, skipped, unknown or missing, as in [AuditCounts].
	Fate string `json:"fate"`
	// First and Last are the offsets of its first record and of its last. For what was lost of a file, they are those of
	// its first byte and of its last.
	First int64 `json:"first"`
	Last  int64 `json:"last"`
	// FirstLine and LastLine are the lines of a file on which those records begin.
	FirstLine int64 `json:"first_line,omitempty"`
	LastLine  int64 `json:"last_line,omitempty"`
	// Records is the number of records in the gap, or 0 for what was lost of a file.
	Records int64 `json:"records"`
	// Scattered reports that the records lie somewhere between First and Last, in a file that no longer shows where.
	Scattered bool `json:"scattered,omitempty"`
}

var fateNames = map[audit.Fate]string{
	audit.Expired: "expired", audit.Skipped: "skipped", audit.Unread: "unread", audit.Unknown: "unknown",
	audit.Lost: "lost", audit.Missing: "missing",
}

// with adds what the auditor has found in one sink to what the source knows of a stream.
func (a Account) with(found audit.Account, surplus audit.Surplus, sink *Sink) Account {
	a.Sink, a.Gaps, a.MoreGaps = sink.Name(), append([]Gap{}, a.Gaps...), found.MoreGaps
	a.Surplus, a.SurplusPrefixes = surplus.Rows, surplus.Prefixes
	for fate, n := range a.byFate() {
		*n += found.Counts[fate]
	}
	for _, g := range found.Gaps {
		a.Gaps = append(a.Gaps, Gap{fateNames[g.Fate], g.First, g.Last, g.FirstLine, g.LastLine, g.Records, g.Scattered})
	}
	slices.SortStableFunc(a.Gaps, func(a, b Gap) int { return cmp.Compare(a.First, b.First) })
	return a
}
