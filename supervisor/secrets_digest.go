package supervisor

import (
	"crypto/sha256"
	"encoding/binary"
)

// digest is a salted hash by which a secret can be recognised without being stored.
type digest struct {
	Salt string
	Size int
	// Check is the top byte of the rolling hash. It avoids computing SHA-256 at nearly every position in a search.
	Check uint8
	Sum   [sha256.Size]byte
}

// digestKind groups the digests that can be searched for in one pass over a text.
type digestKind struct {
	salt string
	size int
}

// digestSet holds digests of one kind.
type digestSet struct {
	checks [256]bool
	sums   map[[sha256.Size]byte]bool
}

func digestOf(salt, text string) digest {
	kind := digestKind{salt, len(text)}
	d := digest{Salt: salt, Size: len(text), Sum: kind.sum(text)}
	kind.roll(text, func(_ int, check uint8) { d.Check = check })
	return d
}

func (k digestKind) sum(text string) [sha256.Size]byte { return sha256.Sum256([]byte(k.salt + text)) }

// roll calls visit with the start and the check byte of each window of k.size bytes in text. It uses a Rabin-Karp
// rolling hash.
func (k digestKind) roll(text string, visit func(start int, check uint8)) {
	if len(text) < k.size {
		return
	}
	seed := k.sum("")
	base := binary.LittleEndian.Uint64(seed[:]) | 1
	hash, oldest := uint64(0), uint64(1) // oldest is the weight of the byte that leaves the window
	for i := range len(text) {
		if i < k.size {
			oldest *= base
		} else {
			hash -= oldest * uint64(text[i-k.size])
		}
		hash = (hash + uint64(text[i])) * base
		if i+1 >= k.size {
			visit(i+1-k.size, uint8(hash>>56))
		}
	}
}

// addDigest makes the text that has the digest secret.
func (s *secrets) addDigest(d digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.digests == nil {
		s.digests = map[digestKind]*digestSet{}
	}
	kind := digestKind{d.Salt, d.Size}
	if s.digests[kind] == nil {
		s.digests[kind] = &digestSet{sums: map[[sha256.Size]byte]bool{}}
	}
	s.digests[kind].checks[d.Check], s.digests[kind].sums[d.Sum] = true, true
}

// findByDigest returns where text has secrets of which only the digests are known. The caller holds mu.
func (s *secrets) findByDigest(text string) (found []span) {
	for kind, set := range s.digests {
		kind.roll(text, func(start int, check uint8) {
			if set.checks[check] && set.sums[kind.sum(text[start:start+kind.size])] {
				found = append(found, span{start, start + kind.size})
			}
		})
	}
	return found
}
