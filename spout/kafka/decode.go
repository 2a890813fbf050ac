package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Byte offsets in a record batch. Up to the magic byte, they also apply to a message in the formats before Kafka 0.11.
const (
	lengthAt, epochAt, magicAt = 8, 12, 16
	checkedFrom                = 21 // the first byte that the CRC covers
	lastDeltaAt, countAt       = 23, 57
	batchHeaderBytes           = 61
)

// Bits of a batch's attributes.
const (
	codecBits        = 7
	appendTimeBit    = 1 << 3
	transactionalBit = 1 << 4
	controlBit       = 1 << 5
)

// An envelope holds the facts about a batch that can be read without decoding it.
type envelope struct {
	bytes, records int
	next           int64
	epoch          int32
}

// envelopeOf returns false if data does not begin with a whole batch. A broker cuts a reply at its size limit, even in
// the middle of a batch.
func envelopeOf(data []byte) (envelope, bool) {
	if len(data) <= magicAt {
		return envelope{}, false
	}
	be := binary.BigEndian
	e := envelope{bytes: epochAt + int(be.Uint32(data[lengthAt:])), records: 1, next: int64(be.Uint64(data)) + 1, epoch: noEpoch}
	e.bytes = max(e.bytes, magicAt+1) // so that a batch which is too short reaches the decoder, and is reported
	if e.bytes > len(data) {
		return e, false
	}
	if data[magicAt] == 2 && e.bytes >= batchHeaderBytes {
		e.next += int64(int32(be.Uint32(data[lastDeltaAt:])))
		e.records, e.epoch = int(be.Uint32(data[countAt:])), max(int32(be.Uint32(data[epochAt:])), noEpoch)
	}
	return e, true
}

// A decoder incrementally turns one partition's part of a fetch reply into records.
//
// franz-go's own decoder unpacks a whole batch at once, and its records point into the reply. Both would make memory
// unbounded: a compressed batch can unpack to any size, and one record that waits for a sink would keep megabytes
// alive.
type decoder struct {
	checkCRCs bool
	unpacker  unpacker
	arena     arena

	partition partition
	unopened  []byte            // the whole batches that have not been opened yet
	aborted   map[int64][]int64 // by producer, the first offsets of aborted transactions that have not ended, in order
	next      int64             // records below it are skipped

	envelope envelope // of the open batch
	header   kmsg.RecordBatch
	left     int           // the number of its records that have not been decoded
	old      []*kgo.Record // the open batch's records, if it has a format from before Kafka 0.11
	millis   int64         // the latest timestamp; time caches its conversion
	time     time.Time
}

// start begins decoding one partition's part of a reply.
func (d *decoder) start(p partition, from int64, batches []byte, aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction) {
	d.partition, d.next, d.unopened, d.left, d.old, d.aborted = p, from, batches, 0, nil, nil
	d.millis, d.time = -1, time.Time{}
	if len(aborted) > 0 {
		d.aborted = map[int64][]int64{}
	}
	for _, t := range aborted {
		d.aborted[t.ProducerID] = append(d.aborted[t.ProducerID], t.FirstOffset)
	}
	for _, offsets := range d.aborted {
		slices.Sort(offsets)
	}
}

func (d *decoder) done() bool { return d.left == 0 && len(d.unopened) == 0 }

// read decodes records of one leader epoch into buf. The batch is valid even with an error, which concerns the data
// that follows it.
func (d *decoder) read(buf []Record) (b batch, err error) {
	b.epoch, b.next = noEpoch, d.next
	n, bytes := 0, 0
	for first := true; n < len(buf) && bytes < maxBatchBytes && !d.done() && err == nil; first = false {
		if d.left == 0 {
			d.envelope, _ = envelopeOf(d.unopened)
			if !first && d.envelope.epoch != b.epoch {
				break
			}
			err = d.open()
		}
		for err == nil && d.left > 0 && n < len(buf) && bytes < maxBatchBytes {
			r := &buf[n]
			var size int
			if size, err = d.decode(r); err == nil && r.Offset >= d.next {
				n, bytes, d.next = n+1, bytes+size, r.Offset+1
			}
			d.left--
		}
		if err == nil && d.left == 0 { // compaction may have removed the batch's last records
			d.next = max(d.next, d.envelope.next)
		}
		b.epoch = d.envelope.epoch
	}
	b.records, b.next = buf[:n], d.next
	if err != nil {
		d.left, d.unopened = 0, nil
		return b, fmt.Errorf("cannot decode %v at offset %d: %w", d.partition, d.next, err)
	}
	return b, nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// open moves to the next batch. If the batch has nothing to deliver, d.left stays zero.
func (d *decoder) open() error {
	data := d.unopened[:d.envelope.bytes]
	d.unopened, d.old = d.unopened[len(data):], nil
	switch magic := data[magicAt]; {
	case magic < 2:
		return d.openOld(data)
	case magic > 2:
		return fmt.Errorf("the batch has the unknown format %d", magic)
	}
	h := &d.header
	if err := h.ReadFrom(data); err != nil || h.NumRecords < 0 {
		return errors.New("the batch's header is damaged")
	}
	if d.checkCRCs && crc32.Checksum(data[checkedFrom:], castagnoli) != uint32(h.CRC) {
		return errors.New("the batch fails its CRC")
	}
	if d.isHidden(h) || h.NumRecords == 0 || d.envelope.next <= d.next {
		return nil
	}
	d.left = int(h.NumRecords)
	return d.unpacker.open(kgo.CompressionCodecType(h.Attributes&codecBits), h.Records)
}

// isHidden reports whether a batch is a transaction marker, or belongs to an aborted transaction.
func (d *decoder) isHidden(h *kmsg.RecordBatch) bool {
	if h.Attributes&(transactionalBit|controlBit) == 0 {
		return false
	}
	starts := d.aborted[h.ProducerID]
	aborted := len(starts) > 0 && starts[0] <= h.FirstOffset
	if h.Attributes&controlBit == 0 {
		return aborted
	}
	if aborted { // a producer has one transaction at a time, so this marker ends it
		d.aborted[h.ProducerID] = starts[1:]
	}
	return true
}

func (d *decoder) openOld(message []byte) error {
	if len(message) == magicAt+1 {
		return errors.New("the message is too short")
	}
	if d.unpacker.old == nil {
		d.unpacker.old = kgo.DefaultDecompressor()
	}
	got, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: d.next, DisableCRCValidation: !d.checkCRCs},
		&kmsg.FetchResponseTopicPartition{RecordBatches: message}, d.unpacker.old, nil)
	d.old, d.left = got.Records, len(got.Records)
	return got.Err
}

// decode writes the open batch's next record to r, and returns its size.
func (d *decoder) decode(r *Record) (int, error) {
	r.Topic, r.Partition, r.Headers = d.partition.topic, d.partition.index, nil
	if d.old != nil {
		old := d.old[len(d.old)-d.left]
		r.Offset, r.Key, r.Value, r.Time = old.Offset, d.arena.clone(old.Key), d.arena.clone(old.Value), time.Time{}
		if old.Attrs.TimestampType() >= 0 {
			d.setTime(old.Timestamp.UnixMilli())
			r.Time = d.time
		}
		return len(r.Key) + len(r.Value), nil
	}

	data, err := d.unpacker.record(&d.arena)
	if err != nil {
		return 0, err
	}
	in := fields{data: data, at: 1} // skip the record's attributes, which Kafka does not use
	millis := d.header.FirstTimestamp + in.number()
	if d.header.Attributes&appendTimeBit != 0 {
		millis = d.header.MaxTimestamp
	}
	if millis != d.millis {
		d.setTime(millis)
	}
	r.Time, r.Offset = d.time, d.header.FirstOffset+in.number()
	r.Key = in.bytes()
	r.Value = in.bytes()
	n := in.number()
	if n > 0 && n < int64(len(data)) {
		r.Headers = d.arena.headers(int(n), len(data))
		for i := range r.Headers {
			name := kbin.UnsafeString(in.bytes()) // nothing else refers to those bytes
			r.Headers[i] = Header{Key: name, Value: in.bytes()}
		}
	}
	if in.at != len(data) || r.Offset >= d.envelope.next {
		return 0, errRecordDamaged
	}
	return len(data), nil
}

var errRecordDamaged = errors.New("a record is damaged")

// setTime caches a timestamp's conversion, since neighbouring records mostly have the same timestamp.
func (d *decoder) setTime(millis int64) {
	d.millis, d.time = millis, time.Time{}
	if millis != -1 {
		d.time = time.UnixMilli(millis).UTC()
	}
}

// fields reads the fields of one record. It is faster than kbin.Reader, which stores a new slice after each field. Once a
// field is damaged, at stays past the end of data.
type fields struct {
	data []byte
	at   int
}

func (f *fields) number() int64 {
	if f.at < len(f.data) {
		if n, used := binary.Varint(f.data[f.at:]); used > 0 {
			f.at += used
			return n
		}
	}
	f.at = len(f.data) + 1
	return -1
}

// bytes returns nil for a null field.
func (f *fields) bytes() []byte {
	n := f.number()
	if n < 0 {
		return nil
	} else if n > int64(len(f.data)-f.at) {
		f.at = len(f.data) + 1
		return nil
	}
	f.at += int(n)
	return f.data[f.at-int(n) : f.at : f.at]
}
