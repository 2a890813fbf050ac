package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
)

// windowBytes is how much of a compressed batch is unpacked at a time.
const windowBytes = 64 << 10

// An unpacker returns the bytes of a batch's records one at a time, and decompresses only as much as that needs.
type unpacker struct {
	maxRecordBytes int

	window []byte    // bytes that are unpacked and not yet returned
	stream io.Reader // the rest of the batch; nil if the window holds it all
	buffer []byte    // the window's storage, if the batch is compressed

	source bytes.Reader
	gzip   *gzip.Reader
	lz4    *lz4.Reader
	zstd   *zstd.Decoder    // it has no goroutines, and so needs no closing
	old    kgo.Decompressor // for the formats from before Kafka 0.11
}

func (u *unpacker) open(codec kgo.CompressionCodecType, data []byte) (err error) {
	u.window, u.stream = nil, nil
	u.source.Reset(data)
	if codec != kgo.CodecNone && (len(u.buffer) < windowBytes || cap(u.buffer) > 64*windowBytes) {
		u.buffer = make([]byte, windowBytes)
	}
	switch codec {
	case kgo.CodecNone:
		u.window = data
	case kgo.CodecSnappy: // snappy cannot be streamed here, but expands at most twentyfold
		if u.window, err = xerial.DecodeInto(u.buffer, data); cap(u.window) > cap(u.buffer) {
			u.buffer = u.window[:cap(u.window)]
		}
	case kgo.CodecGzip:
		if u.gzip == nil {
			u.gzip = new(gzip.Reader)
		}
		u.stream, err = u.gzip, u.gzip.Reset(&u.source)
	case kgo.CodecLz4:
		if u.lz4 == nil {
			u.lz4 = lz4.NewReader(nil)
		}
		u.lz4.Reset(&u.source)
		u.stream = u.lz4
	case kgo.CodecZstd:
		if u.zstd == nil {
			u.zstd, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // fails only for a bad option
		}
		u.stream, err = u.zstd, u.zstd.Reset(&u.source)
	default:
		err = fmt.Errorf("the codec %d is unknown", codec)
	}
	return decompression(err)
}

// record copies the next record, without its length, to the arena.
func (u *unpacker) record(a *arena) ([]byte, error) {
	if len(u.window) < binary.MaxVarintLen32 && u.stream != nil {
		if err := u.refill(); err != nil {
			return nil, err
		}
	}
	length, used := kbin.Varint(u.window)
	size := int(length)
	switch {
	case used <= 0 || size <= 0 || u.stream == nil && used+size > len(u.window):
		return nil, errRecordDamaged
	case size > u.maxRecordBytes:
		return nil, fmt.Errorf("a record has %d bytes: raise receive.message.max.bytes, which is %d", size, u.maxRecordBytes)
	}
	data := a.bytes(size)
	n := copy(data, u.window[used:])
	u.window = u.window[used+n:]
	if n < size {
		_, err := io.ReadFull(u.stream, data[n:])
		return data, decompression(err)
	}
	return data, nil
}

func (u *unpacker) refill() error {
	kept := copy(u.buffer, u.window)
	n, err := io.ReadFull(u.stream, u.buffer[kept:windowBytes])
	u.window = u.buffer[:kept+n]
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) { // a truncated stream shows up as a damaged record
		u.stream, err = nil, nil
	}
	return decompression(err)
}

func decompression(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("decompression failed: %w", err)
}
