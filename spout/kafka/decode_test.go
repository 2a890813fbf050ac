package kafka

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

const framedSnappy = "snappy as Java frames it"

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(), framedSnappy: kgo.SnappyCompression(),
}

var compressors = map[string]kgo.Compressor{}

func init() {
	for name, codec := range codecs {
		compressors[name], _ = kgo.DefaultCompressor(codec)
	}
}

func encodeBatch(b kmsg.RecordBatch, codec string, records []kmsg.Record) []byte {
	for _, r := range records {
		body := r.AppendTo(nil)[1:]
		b.Records = append(kbin.AppendVarint(b.Records, int32(len(body))), body...)
	}
	used := kgo.CodecNone
	if codec == framedSnappy {
		b.Records, used = xerial.Encode(nil, b.Records), kgo.CodecSnappy
	} else if c := compressors[codec]; c != nil {
		b.Records, used = c.Compress(new(bytes.Buffer), b.Records)
	}
	b.Magic, b.NumRecords, b.Attributes = 2, int32(len(records)), b.Attributes|int16(used)
	b.Length = int32(len(b.AppendTo(nil)) - 12)
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[checkedFrom:], castagnoli))
	return b.AppendTo(nil)
}

func batchOf(codec string, n int, value []byte) []byte {
	records := make([]kmsg.Record, n)
	for i := range records {
		records[i] = kmsg.Record{OffsetDelta: int32(i), Value: value, Headers: []kmsg.Header{{Key: "k"}}}
	}
	return encodeBatch(kmsg.RecordBatch{LastOffsetDelta: int32(n - 1)}, codec, records)
}

func newDecoder() *decoder {
	return &decoder{checkCRCs: true, unpacker: unpacker{maxRecordBytes: 1 << 20}}
}

// decodeAll reads the whole batches of a reply, so many records at a time.
func decodeAll(reply *kmsg.FetchResponseTopicPartition, from int64, buf int) (all []Record, epochs []int32, next int64, err error) {
	c := &cursor{at: position{offset: from}}
	p := c.advance(reply, time.Time{})
	d := newDecoder()
	d.start(partition{"t", 0}, from, p.batches, p.aborted)
	for next = from; !d.done() && err == nil; {
		var b batch
		b, err = d.read(make([]Record, buf))
		all, epochs, next = append(all, b.records...), append(epochs, slices.Repeat([]int32{b.epoch}, len(b.records))...), b.next
	}
	if err == nil && next != c.at.offset {
		err = fmt.Errorf("the decoder is at %d, and the cursor at %d", next, c.at.offset)
	}
	return all, epochs, next, err
}

// drawLog makes batches with holes, transactions, several leaders and every codec.
func drawLog(t *rapid.T) (reply kmsg.FetchResponseTopicPartition, end int64) {
	reply = kmsg.NewFetchResponseTopicPartition()
	data := rapid.Custom(func(t *rapid.T) []byte {
		if size := rapid.SampledFrom([]int{-1, 0, 1, 5, 200, 3000, 70_000}).Draw(t, "size"); size >= 0 {
			return append([]byte{}, bytes.Repeat([]byte(rapid.StringN(1, 3, 3).Draw(t, "text")), size)[:size]...)
		}
		return nil
	})
	open, epoch := map[int64]int64{}, int32(0)
	for range rapid.IntRange(1, 8).Draw(t, "batches") {
		epoch += rapid.Int32Range(0, 1).Draw(t, "elections")
		b := kmsg.RecordBatch{
			FirstOffset: end + rapid.Int64Range(0, 2).Draw(t, "hole"), PartitionLeaderEpoch: epoch,
			FirstTimestamp: rapid.Int64Range(0, 1<<41).Draw(t, "time"), MaxTimestamp: 1 << 40,
			Attributes: rapid.SampledFrom([]int16{0, appendTimeBit, transactionalBit}).Draw(t, "attributes"),
			ProducerID: rapid.Int64Range(0, 1).Draw(t, "producer"),
		}
		var records []kmsg.Record
		first, firstOffset := open[b.ProducerID]
		if firstOffset && rapid.Bool().Draw(t, "ends") {
			commit := rapid.ByteRange(0, 1).Draw(t, "commit")
			b.Attributes, records = transactionalBit|controlBit, []kmsg.Record{{Key: []byte{0, 0, 0, commit}}}
			delete(open, b.ProducerID)
			if commit == 0 {
				reply.AbortedTransactions = slices.Insert(reply.AbortedTransactions, 0,
					kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: b.ProducerID, FirstOffset: first})
			}
		} else {
			if !firstOffset && b.Attributes == transactionalBit {
				open[b.ProducerID] = b.FirstOffset
			}
			for i := range rapid.IntRange(0, 6).Draw(t, "records") {
				r := kmsg.Record{OffsetDelta: b.LastOffsetDelta, TimestampDelta64: int64(i / 2), Key: data.Draw(t, "key"), Value: data.Draw(t, "value")}
				for range rapid.IntRange(0, 2).Draw(t, "headers") {
					r.Headers = append(r.Headers, kmsg.Header{Key: rapid.String().Draw(t, "name"), Value: data.Draw(t, "header")})
				}
				records, b.LastOffsetDelta = append(records, r), b.LastOffsetDelta+rapid.Int32Range(1, 2).Draw(t, "step")
			}
		}
		codec := rapid.SampledFrom([]string{"none", "gzip", "snappy", "lz4", "zstd", framedSnappy}).Draw(t, "codec")
		if len(records) == 0 { // as compaction leaves it
			codec = "none"
		}
		reply.RecordBatches, end = append(reply.RecordBatches, encodeBatch(b, codec, records)...), b.FirstOffset+int64(b.LastOffsetDelta)+1
	}
	return reply, end
}

func wantAsFranzGo(t interface{ Fatalf(string, ...any) }, reply *kmsg.FetchResponseTopicPartition, from int64, buf int) {
	options := kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted()}
	want, wantNext := kgo.ProcessFetchPartition(options, reply, kgo.DefaultDecompressor(), nil)
	got, epochs, next, err := decodeAll(reply, from, buf)
	if err != nil || want.Err != nil || len(got) != len(want.Records) || next != wantNext {
		t.Fatalf("got %d records up to %d, %v; want %d up to %d, %v", len(got), next, err, len(want.Records), wantNext, want.Err)
	}
	for i, w := range want.Records {
		r := Record{Topic: "t", Offset: w.Offset, Key: w.Key, Value: w.Value}
		if w.Attrs.TimestampType() >= 0 {
			r.Time = w.Timestamp.UTC()
		}
		for _, h := range w.Headers {
			r.Headers = append(r.Headers, Header(h))
		}
		if !reflect.DeepEqual(got[i], r) || epochs[i] != w.LeaderEpoch {
			t.Fatalf("record %d is %.200s in epoch %d, want %.200s in %d", i, fmt.Sprint(got[i]), epochs[i], fmt.Sprint(r), w.LeaderEpoch)
		}
		_, _ = append(got[i].Key, "spoilt"...), append(got[i].Value, "spoilt"...) // which must reach no neighbour
	}
}

func TestDecoderAgreesWithFranzGo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		reply, end := drawLog(t)
		reply.RecordBatches = reply.RecordBatches[:len(reply.RecordBatches)-rapid.IntRange(0, 30).Draw(t, "cut")]
		from := int64(0)
		if len(reply.AbortedTransactions) == 0 { // a broker would list only those from there on
			from = rapid.Int64Range(0, end).Draw(t, "from")
		}
		wantAsFranzGo(t, &reply, from, rapid.IntRange(1, 10).Draw(t, "room"))
	})
}

func TestDecoderReadsTheFormatsBefore011(t *testing.T) {
	message := func(magic, codec int8, offset int64, value []byte) []byte {
		data := (&kmsg.MessageV1{Offset: offset, Magic: 1, Attributes: codec, Timestamp: 1234, Value: value}).AppendTo(nil)
		if magic == 0 {
			data = (&kmsg.MessageV0{Offset: offset, Attributes: codec, Key: []byte{}, Value: value}).AppendTo(nil)
		}
		copy(data[lengthAt:], kbin.AppendUint32(kbin.AppendInt32(nil, int32(len(data)-12)), crc32.ChecksumIEEE(data[magicAt:])))
		return data
	}
	inner, _ := compressors["gzip"].Compress(new(bytes.Buffer), slices.Concat(message(1, 0, 0, []byte("c")), message(1, 0, 1, nil)))
	reply := kmsg.NewFetchResponseTopicPartition()
	reply.RecordBatches = slices.Concat(message(0, 0, 5, []byte("a")), message(1, 0, 6, []byte("b")), message(1, 1, 8, inner))
	for from := range int64(10) {
		wantAsFranzGo(t, &reply, from, 3)
	}
}

func TestADamagedBatchIsAnErrorAfterTheGoodRecords(t *testing.T) {
	next := func(b kmsg.RecordBatch, records ...kmsg.Record) []byte {
		b.FirstOffset = 3
		return encodeBatch(b, "none", records)
	}
	flipped, future := next(kmsg.RecordBatch{}, kmsg.Record{}), next(kmsg.RecordBatch{}, kmsg.Record{})
	flipped[len(flipped)-1] ^= 1
	future[magicAt] = 3
	for want, bad := range map[string][]byte{
		"fails its CRC":             flipped,
		"unknown format 3":          future,
		"decompression failed":      next(kmsg.RecordBatch{Attributes: int16(kgo.CodecZstd)}, kmsg.Record{Value: []byte("not zstd")}),
		"a record is damaged":       next(kmsg.RecordBatch{}, kmsg.Record{OffsetDelta: 1}),
		"receive.message.max.bytes": next(kmsg.RecordBatch{}, kmsg.Record{Value: make([]byte, 2<<20)}),
		"too short":                 make([]byte, 40),
	} {
		reply := kmsg.NewFetchResponseTopicPartition()
		reply.RecordBatches = slices.Concat(batchOf("lz4", 3, nil), bad)
		if got, _, next, err := decodeAll(&reply, 0, 10); len(got) != 3 || next != 3 || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %d records up to %d and %v, want 3 and %q", len(got), next, err, want)
		}
	}
}

func FuzzDecoder(f *testing.F) {
	for codec := range codecs {
		f.Add(batchOf(codec, 3, []byte("value")))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) > batchHeaderBytes && data[magicAt] == 2 && data[22]&codecBits == byte(kgo.CodecSnappy) {
			t.Skip("snappy allocates the size that its input claims, which the CRC vouches for")
		}
		reply := kmsg.NewFetchResponseTopicPartition()
		reply.RecordBatches = data
		d := newDecoder()
		d.checkCRCs = false
		d.start(partition{}, 0, new(cursor).advance(&reply, time.Time{}).batches, nil)
		for last := int64(-1); !d.done(); {
			b, _ := d.read(make([]Record, 4))
			for _, r := range b.records {
				if r.Offset <= last || r.Offset >= b.next {
					t.Fatalf("offset %d follows %d, in a batch up to %d", r.Offset, last, b.next)
				}
				last = r.Offset
			}
		}
	})
}

// allocated returns the bytes and the objects that f allocates. No test that uses it is parallel.
func allocated(f func()) (bytes, objects uint64) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc, after.Mallocs - before.Mallocs
}

func TestOnlyWhatIsReadIsDecompressed(t *testing.T) {
	for _, codec := range []string{"gzip", "lz4", "zstd"} {
		d := newDecoder()
		d.start(partition{}, 0, batchOf(codec, 200, make([]byte, 300<<10)), nil) // 60 MB
		var b batch
		var err error
		if size, _ := allocated(func() { b, err = d.read(make([]Record, 256)) }); size > 25<<20 || len(b.records) != 1 || err != nil {
			t.Errorf("%s: %d MB for %d records, %v", codec, size>>20, len(b.records), err)
		}
	}
}

func TestRecordsShareTheirAllocations(t *testing.T) {
	const n = 10_000
	d, l := newDecoder(), &lease{stop: n}
	d.start(partition{}, 0, batchOf("none", n, make([]byte, 100)), nil)
	records, receipts := make([]Record, 256), make([]Receipt, 256)
	_, objects := allocated(func() {
		for !d.done() {
			b, _ := d.read(records)
			ack(receipts[:l.deliver(b, receipts)])
		}
	})
	if l.safe().offset != n || objects > n/5 {
		t.Errorf("%d allocations for %d records", objects, l.safe().offset)
	}
}

func BenchmarkDecodeAndAck(b *testing.B) {
	for _, codec := range []string{"none", "lz4", "zstd"} {
		b.Run(codec, func(b *testing.B) {
			const n = 1000
			data, d := batchOf(codec, n, bytes.Repeat([]byte("0123456789"), 21)), newDecoder()
			records, receipts := make([]Record, 256), make([]Receipt, 256)
			for b.Loop() {
				l := &lease{stop: n}
				for d.start(partition{}, 0, data, nil); !d.done(); {
					got, _ := d.read(records)
					ack(receipts[:l.deliver(got, receipts)])
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/record")
		})
	}
}
