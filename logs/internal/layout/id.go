// Package layout defines the stored formats of the log pipeline: record ids, table names, row keys and rows.
//
// Stored data and other people's programs depend on every byte of them. docs/logs/storage.md describes them, and the
// tests pin them.
package layout

import (
	"encoding/binary"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
)

// FileID returns the id of the line at an offset of the file that was assigned the given origin.
func FileID(origin uint64, offset int64) string {
	var buf [33]byte
	return string(appendPlace(buf[:0], origin, offset))
}

// KafkaID returns the id of a Kafka record. A nil key or value differs from an
// empty one, and a zero time means none.
//
// The partition and the offset keep identical records apart, and make a
// replayed record overwrite its own row. The hash of the content keeps the
// records of a recreated topic, which reuses its offsets, from overwriting
// different records.
func KafkaID(topic string, partition int32, offset int64, key, value []byte, t time.Time) string {
	var buf [50]byte
	var h xxhash.Digest
	millis := int64(-1)
	if !t.IsZero() {
		millis = t.UnixMilli()
	}
	head := binary.BigEndian.AppendUint64(buf[:0], uint64(millis))
	head = binary.BigEndian.AppendUint32(head, kafkaLength(key))
	head = binary.BigEndian.AppendUint32(head, kafkaLength(value))
	h.Reset()
	_, _ = h.Write(head)
	_, _ = h.Write(key)
	_, _ = h.Write(value)

	return string(appendHex(append(appendPlace(buf[:0], KafkaOrigin(topic, partition), offset), '-'), h.Sum64(), 6))
}

// KafkaOrigin returns the origin in the ids of a partition's records.
func KafkaOrigin(topic string, partition int32) uint64 {
	var buf [128]byte
	return xxhash.Sum64(strconv.AppendInt(append(append(buf[:0], topic...), '/'), int64(partition), 10))
}

// SenderID returns the id of a record that its sender has numbered under a key.
// The key may have several parts.
//
// The hash of the content keeps a different record from overwriting this one
// when a key is reused, as when a counter restarts or a file is rotated.
func SenderID(key []string, number int64, content []byte) string {
	var buf [50]byte
	var h xxhash.Digest
	h.Reset()
	for _, part := range key {
		_, _ = h.Write(binary.BigEndian.AppendUint32(buf[:0], uint32(len(part))))
		_, _ = h.WriteString(part)
	}
	return string(appendHex(append(appendPlace(buf[:0], h.Sum64(), number), '-'), xxhash.Sum64(content), 6))
}

// AppendFramed appends the length of b and then b, so that different lists of
// parts never encode to the same bytes. The length distinguishes nil from
// empty.
func AppendFramed(dst, b []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, kafkaLength(b)), b...)
}

func kafkaLength(b []byte) uint32 {
	if b == nil {
		return 1<<32 - 1
	}
	return uint32(len(b))
}

func appendPlace(dst []byte, origin uint64, offset int64) []byte {
	return appendHex(append(appendHex(dst, origin, 8), '-'), uint64(offset), 8)
}

// appendHex appends the n high bytes of v in hexadecimal.
func appendHex(dst []byte, v uint64, n int) []byte {
	end := len(dst) + 2*n
	dst = binary.BigEndian.AppendUint64(dst, hexDigits(uint32(v>>32)))
	return binary.BigEndian.AppendUint64(dst, hexDigits(uint32(v)))[:end]
}

// hexDigits returns the eight digits of v, one in each byte. Every record has an id, and encoding/hex is much slower.
func hexDigits(v uint32) uint64 {
	const ones = 0x0101010101010101
	x := uint64(v)
	x = (x | x<<16) & 0x0000ffff0000ffff
	x = (x | x<<8) & 0x00ff00ff00ff00ff
	x = (x | x<<4) & 0x0f0f0f0f0f0f0f0f
	letters := (x + 6*ones) >> 4 & ones
	return x + '0'*ones + letters*('a'-'9'-1)
}
