package deadletter

import (
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"strings"

	"github.com/cespare/xxhash/v2"
)

var idEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// NewID returns a random id: 64 bits, as 13 lower-case letters and digits.
func NewID() string {
	var bits [8]byte
	_, _ = rand.Read(bits[:]) // it never fails
	return idEncoding.EncodeToString(bits[:])
}

// IDOf returns the id of a letter. origin identifies the input that failed, and is the same each time that input is
// read. An origin of zero means that it is unknown, and gives a random id.
//
// The id also covers the value, since a source may deliver a different value at a position that it has used before.
func IDOf(l *Letter, origin uint64) string {
	if origin == 0 {
		return NewID()
	}
	return idEncoding.EncodeToString(binary.BigEndian.AppendUint64(nil, origin^l.digest()))
}

// OriginOf reverses IDOf. A replayed tuple is given this origin, so a letter that fails again in the same place keeps
// its id.
func OriginOf(l *Letter) uint64 {
	bits, err := idEncoding.DecodeString(l.ID)
	if err != nil || len(bits) != 8 { // a replay spout may give any id
		return xxhash.Sum64String(l.ID)
	}
	return binary.BigEndian.Uint64(bits) ^ l.digest()
}

func (l *Letter) digest() uint64 {
	var d xxhash.Digest
	d.Reset()
	_, _ = d.WriteString(strings.Join([]string{l.Component, l.Input, ""}, "\x00")) // it never fails
	_, _ = d.Write(l.Value)
	return d.Sum64()
}

// identity returns a key that all records of one letter share. The id alone is not enough, because a user's replay
// spout may give one id to several different letters.
func (l *Letter) identity() string {
	return string(binary.BigEndian.AppendUint64([]byte(l.ID+l.Type), l.digest()))
}

// A recordKey is shared by the copies of one record, and by nothing else.
type recordKey uint64

func (l *Letter) key() recordKey { return recordKey(xxhash.Sum64String(l.ID) ^ l.Nonce) }

// IDSet is a set of ids. It keeps only their hashes, since a full store has millions of letters.
type IDSet map[uint64]struct{}

// Add adds an id, and reports whether it is new.
func (s IDSet) Add(id string) bool {
	before := len(s)
	s[xxhash.Sum64String(id)] = struct{}{}
	return len(s) > before
}

// Has reports whether the id is in the set.
func (s IDSet) Has(id string) bool {
	_, ok := s[xxhash.Sum64String(id)]
	return ok
}
