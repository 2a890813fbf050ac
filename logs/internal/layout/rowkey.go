package layout

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"hash/crc32"
	"time"
)

// A row key is text: BUCKET|KEY|TIME|ID, as in 5e|user42|20260102150405123000000|9f2c…
const (
	// Buckets is the number of buckets, and so the most regions that a table can be split into beforehand.
	Buckets = 256
	// TimeWidth is the length of the time in a row key: yyyyMMddHHmmss and nine digits of nanoseconds.
	TimeWidth = 23

	separator = '|'
	longKey   = 128 // a longer business key is shortened
	keptOfKey = 64  // to this many bytes and a hash
)

// RowKey returns the row key of a record. The time must be zero, for none, or lie in the years 1 to 9999.
func RowKey(key string, t time.Time, id string) []byte {
	dst := make([]byte, 0, 5+min(len(key), longKey)+TimeWidth+len(id))
	if key == "" {
		dst = append(appendBucket(dst, id), separator, separator)
	} else {
		dst = appendPrefix(dst, key)
	}
	return append(append(AppendTime(dst, t), separator), id...)
}

// KeyRange returns the row keys, from start up to but not including stop, of the records that have a key, which must
// not be empty, and a time from `from` up to but not including `to`. A zero time sets no bound.
func KeyRange(key string, from, to time.Time) (start, stop []byte) {
	start = AppendTime(appendPrefix(nil, key), from)
	if stop = appendPrefix(nil, key); to.IsZero() {
		return start, append(stop, '9'+1)
	}
	return start, AppendTime(stop, to)
}

// Order returns the end of a row key, its time and id, whose bytes sort in time order with ties in source order.
// It returns false for a key of some other layout.
func Order(rowKey []byte) ([]byte, bool) {
	if len(rowKey) < 3 || rowKey[2] != separator {
		return nil, false
	}
	_, order, _ := bytes.Cut(rowKey[3:], []byte{separator})
	return order, len(order) > TimeWidth && order[TimeWidth] == separator
}

// SplitKeys returns the keys that divide the buckets evenly among a number of regions, from 1 to Buckets.
func SplitKeys(regions int) [][]byte {
	var keys [][]byte
	for i := 1; i < regions; i++ {
		keys = append(keys, hex.AppendEncode(nil, []byte{byte(i * Buckets / regions)}))
	}
	return keys
}

// AppendTime appends t as a row key holds it. The zero time is all zeros, and sorts before any other.
func AppendTime(dst []byte, t time.Time) []byte {
	var date, nanos int
	if !t.IsZero() {
		t = t.UTC()
		year, month, day := t.Date()
		hour, minute, second := t.Clock()
		date = ((((year*100+int(month))*100+day)*100+hour)*100+minute)*100 + second
		nanos = t.Nanosecond()
	}
	return appendDigits(appendDigits(dst, date, 14), nanos, 9)
}

func appendDigits(dst []byte, n, width int) []byte {
	dst = append(dst, make([]byte, width)...)
	for i := range width {
		dst[len(dst)-1-i], n = byte('0'+n%10), n/10
	}
	return dst
}

// appendBucket uses CRC-32 because every language has it built in.
func appendBucket(dst []byte, of string) []byte {
	scratch := append(dst, of...) // the hash takes bytes, and dst usually has room for them
	return hex.AppendEncode(dst, []byte{byte(crc32.ChecksumIEEE(scratch[len(dst):]))})
}

// appendPrefix appends what the row keys of one business key share. The key is escaped so that it holds no separator,
// and so no key's prefix starts another's.
func appendPrefix(dst []byte, key string) []byte {
	dst = append(appendBucket(dst, key), separator)
	kept := key
	if len(key) > longKey {
		kept = key[:keptOfKey]
	}
	for i := range len(kept) {
		switch b := kept[i]; b {
		case '%':
			dst = append(dst, "%25"...)
		case separator:
			dst = append(dst, "%7C"...)
		default:
			dst = append(dst, b)
		}
	}
	if len(key) > longKey {
		sum := sha256.Sum256([]byte(key))
		dst = hex.AppendEncode(append(dst, "%%"...), sum[:16])
	}
	return append(dst, separator)
}
