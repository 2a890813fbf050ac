package stage

import (
	"bytes"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/record"
)

// The bounds of a hash key's length. A short key can be found by brute force, given one value and its hash.
const minHashKey, maxHashKey = 16, 4096

// A hashKey is a mask's `hash`: where the key of its keyed hash is. No error quotes the key.
type hashKey struct {
	text   conf.Text
	isFile bool
}

var oneVariable = regexp.MustCompile(`^\$\{\w+\}$`)

// readHashKey returns nil for a mask that has no `hash`.
func readHashKey(settings *conf.Map) *hashKey {
	const forms = `write {key: "${VARIABLE}"} or {key_file: PATH}`
	v := settings.Get("hash")
	if !settings.Has("hash") {
		return nil
	}
	if settings.Has("with") {
		v.Failf("a hash stands in for what is hidden, and so does with: keep one of the two")
	}
	if !v.IsMap() {
		v.Failf("a hash needs a key: %s", forms)
		return nil
	}
	m := v.Map()
	kind, value := m.OneOf("key", "key_file")
	key := &hashKey{value.Text(""), kind == "key_file"}
	if kind == "key" && !oneVariable.MatchString(key.text.String()) {
		value.Failf("the key must not stand in this file, which is copied and shown: %s", forms)
	}
	m.Close()
	return key
}

// read returns the key without the white space around it, so that a file with a line end gives the same key as a
// variable.
func (h *hashKey) read(env *conf.Env) ([]byte, error) {
	key := []byte(env.Expand(h.text))
	if h.isFile {
		file, err := os.Open(string(key))
		if err != nil {
			return nil, h.text.Errorf("%v", err)
		}
		defer file.Close()
		if key, err = io.ReadAll(io.LimitReader(file, maxHashKey+1)); err != nil {
			return nil, h.text.Errorf("%v", err)
		}
	}
	trimmed := bytes.TrimSpace(bytes.TrimPrefix(key, []byte("\ufeff")))
	if len(trimmed) < minHashKey || len(key) > maxHashKey {
		return nil, h.text.Errorf("the key must have %d to %d bytes: make one with 'openssl rand -hex 32'", minHashKey, maxHashKey)
	}
	return trimmed, nil
}

// HashedKeys returns the hashed forms in which the source may have stored these business keys. A key is hashed whole if
// a mask names it, or if the rest of its record shows that it is a secret. It is hashed in part if a part fits a
// pattern.
func (s *Stages) HashedKeys(env *conf.Env, keys []string) (hashed []string, _ error) {
	if !s.masking.hashes {
		return nil, nil
	}
	masks, task, err := s.NewMasks(env)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		for _, k := range task.maskers {
			if hash, ok := k.Hash(key); ok {
				hashed = append(hashed, hash)
			}
		}
		r := record.Record{System: record.OtherSystem, Key: key}
		if err := masks.Clean(&r); err != nil {
			return nil, err
		}
		// A masked key that contains a fixed placeholder would also match other keys' records.
		if !slices.ContainsFunc(s.masking.placeholders, func(with string) bool {
			return with == "" || strings.Count(r.Key, with) > strings.Count(key, with)
		}) {
			hashed = append(hashed, r.Key)
		}
	}
	return hashed, nil
}

// NewMasks returns the steps of the masks alone. It expands none of the source's other variables, which have no bearing
// on a mask and need not be set where a query runs.
func (s *Stages) NewMasks(env *conf.Env) (Cleaner, *cleanTask, error) {
	task := &cleanTask{Parser: &Parser{Parsing: &s.Parsing}}
	masks, err := task.newSteps(env, s.maskRules)
	return masks, task, err
}
