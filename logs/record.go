package logs

import "time"

// Record is one log record. Once emitted it is immutable, Fields and Raw included: a bolt changes its own copy of
// the struct, and uses WithField to change a field.
//
// A sink places a record by its System, Key, Time and ID. A bolt that sets them must derive them from the record alone,
// or a replay will add a second row. If a bolt emits several records with the ID of one input, each but the first gets a
// numbered ID.
type Record struct {
	// ID is the same on every replay and differs between any two records. Ids of one origin sort in its order.
	ID string
	// System chooses the table. It is "other" if nothing supplies one, or if a `systems` list lacks it.
	System string
	// Key is the business key to look the record up by, such as a user's id. It is text, and may be empty.
	Key string
	// Time is the record's own time. If it has none, it is the time that its source gave it: Kafka's timestamp, or when
	// its file had last been written. It is zero if there is no such time either.
	Time time.Time
	// Message is the record's whole text, in UTF-8, unless a field supplies it.
	Message string
	// Fields holds the record's other parts, in their order, each name once.
	Fields []Field
	// Origin says where the record was read.
	Origin Origin
	// Raw is the original bytes. A dead letter holds them whatever OmitRaw says.
	Raw []byte
	// OmitRaw tells the sinks not to store Raw.
	OmitRaw bool
	// Parsed reports that a format other than text has split the record, here or at an earlier hop.
	Parsed bool
	// Zone is the time zone of the host whose file held the record, in the form of the header topo.zone. It applies to
	// a time that names no zone. A source's `time.zone` replaces it. The stores do not keep it.
	Zone string
	// Header and FirstLine hold what parsing needs of the lines before the record, and are empty once it is parsed: the
	// header of a delimited file, and the first line of the record that this is a later part of.
	Header, FirstLine string
}

// Field is a named part of a record.
type Field struct {
	Name  string
	Value string
	// JSON reports that Value is not a string but the JSON text of a number, a boolean, null, an array or an object.
	JSON bool
}

// Origin is the place of a record: a host, a file and a byte offset, or a topic, a partition and an offset.
// For a line sent over HTTP it is the sender's address, the URL's path and the line's number.
// It is where the record was first read, however many Kafka sinks it has been through since.
type Origin struct {
	Host string
	File string

	Topic     string
	Partition int32
	// Key is the Kafka record's own key, if it has one. It may be any bytes.
	Key string

	Offset int64
}

// Field returns the value of the named field, and whether there is one.
func (r Record) Field(name string) (string, bool) { return r.internal().Field(name) }

// WithField returns a copy of r in which the named field is the string value.
func (r Record) WithField(name, value string) Record {
	r.internal().SetField(name, value)
	return r
}

// MarshalJSON returns the record as one line of JSON, with the members id, system, key, time, message, fields and
// origin. The time is RFC 3339 in UTC, or null. Control characters are escaped, so the line is safe on a terminal.
func (r Record) MarshalJSON() ([]byte, error) { return r.internal().AppendJSON(nil), nil }
