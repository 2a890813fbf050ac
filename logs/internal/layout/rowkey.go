package layout

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"hash/crc32"
	"strconv"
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
	return AppendRowKey(make([]byte, 0, 5+min(len(key), longKey)+TimeWidth+len(id)), key, t, id)
}

// AppendRowKey appends what RowKey returns.
func AppendRowKey(dst []byte, key string, t time.Time, id string) []byte {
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
	stop = appendPrefix(nil, key)
	if to.IsZero() {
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

// BucketStart returns what the row keys of a bucket start with.
func BucketStart(bucket int) []byte {
	return append(hex.AppendEncode(nil, []byte{byte(bucket)}), separator)
}

// SplitRowKey returns the time and the id in a row key. It returns false for a key of some other layout.
func SplitRowKey(rowKey []byte) (t time.Time, id string, ok bool) {
	order, ok := Order(rowKey)
	if !ok {
		return t, "", false
	}
	return SplitOrder(string(order))
}

// SplitOrder is SplitRowKey for what Order returns.
func SplitOrder(order string) (t time.Time, id string, ok bool) {
	if len(order) <= TimeWidth || order[TimeWidth] != separator {
		return t, "", false
	}
	var parts [7]int
	for i, digits := range [...]int{4, 2, 2, 2, 2, 2, 9} {
		n, err := strconv.Atoi(order[:digits])
		if err != nil {
			return t, "", false
		}
		parts[i], order = n, order[digits:]
	}
	if parts != [7]int{} {
		t = time.Date(parts[0], time.Month(parts[1]), parts[2], parts[3], parts[4], parts[5], parts[6], time.UTC)
	}
	return t, order[1:], true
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
	if t.IsZero() {
		return append(dst, "00000000000000000000000"...)
	}
	t = t.UTC()
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	nanos := t.Nanosecond()
	dst = appendPair(appendPair(appendPair(appendPair(dst, year/100), year), int(month)), day)
	dst = appendPair(appendPair(appendPair(dst, hour), minute), second)
	dst = appendPair(appendPair(appendPair(appendPair(dst, nanos/1e7), nanos/1e5), nanos/1e3), nanos/10)
	return append(dst, byte('0'+nanos%10))
}

// appendPair appends the last two digits of n.
func appendPair(dst []byte, n int) []byte {
	return append(dst, byte('0'+uint32(n)/10%10), byte('0'+uint32(n)%10))
}

// appendBucket uses CRC-32 because every language has it built in.
func appendBucket(dst []byte, data string) []byte {
	scratch := append(dst, data...) // the hash takes bytes, and dst usually has room for them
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
