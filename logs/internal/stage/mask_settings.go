package stage

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/format"
	"github.com/topo/topo/logs/internal/mask"
)

// masking is what each mask of a source must know about the source's other rules.
type masking struct {
	placeholders []string   // the `with` of each mask
	constants    []constant // the values that are set after a mask, which must stay when the record is masked again
	hashes       bool       // some mask has a `hash`
	makers       []maskMaker
	fields       []string // the `fields` of all the masks
}

// A maskMaker makes the Masker of one mask, for records of a format.
type maskMaker func(*conf.Env, format.Format) (*mask.Masker, error)

// guard returns a format that also looks at a delimited file's header for sensitive names. Otherwise `columns` could
// rename a secret column, and hide it from the masks.
func (all *masking) guard(f format.Format) format.Format {
	delimited, ok := f.(format.Delimited)
	if !ok || len(all.fields) == 0 {
		return f
	}
	delimited.Sensitive = mask.New(mask.Rules{Fields: all.fields}).Covers
	return delimited
}

// A constant is the value that a `set` gives to a place.
type constant struct {
	at    place
	value string
}

func readMask(m *conf.Map, all *masking) rule {
	rules := mask.Rules{
		Fields: readNames(m.Get("fields")), Cookies: readNames(m.Get("cookies")), Params: readNames(m.Get("params")),
		With: conf.Convert(m.Get("with"), "***", func(s string) (string, error) {
			if strings.ContainsAny(s, `"\`) || strings.ContainsFunc(s, unicode.IsControl) {
				return "", errors.New("a quote, a backslash or a control character would break the JSON around it")
			}
			return s, nil
		}),
	}
	for _, v := range m.Get("patterns").List() {
		rules.Patterns = append(rules.Patterns, v.Choice("", mask.PatternNames...))
	}
	for _, v := range m.Get("matches").List() {
		rules.Expressions = append(rules.Expressions, readRegexp(v))
	}
	rules.Words = m.Get("words").Strings()
	wordsFile := m.Get("words_file").Text("")
	key := readHashKey(m)
	all.placeholders, all.hashes = append(all.placeholders, rules.With), all.hashes || key != nil
	all.fields = append(all.fields, rules.Fields...)
	m.Close()
	conf.Validate(m, func(*conf.Env) (_ struct{}, err error) {
		if !slices.ContainsFunc(maskKeys, func(key string) bool { return len(m.Get(key).List()) > 0 }) {
			err = fmt.Errorf("this mask would hide nothing: give it one of %s", strings.Join(maskKeys, ", "))
		}
		return
	})

	newMasker := func(env *conf.Env, of format.Format) (_ *mask.Masker, err error) {
		rules := rules
		rules.Placeholders = all.placeholders
		if key != nil {
			if rules.HashKey, err = key.read(env); err != nil {
				return nil, err
			}
		}
		if wordsFile.String() != "" {
			words, err := readWordsFile(env.Expand(wordsFile))
			if err != nil {
				return nil, wordsFile.Errorf("%v", err)
			}
			rules.Words = append(words, rules.Words...)
		}
		if f, ok := of.(format.Delimited); ok && !f.Quoted && !f.Rest {
			rules.Separator = f.Separator
		}
		return mask.New(rules), nil
	}
	all.makers = append(all.makers, newMasker)
	return func(env *conf.Env, task *cleanTask) (step, error) {
		masker, err := newMasker(env, task.Format)
		if err != nil {
			return nil, err
		}
		return task.addMask(masker, all), nil
	}
}

var maskKeys = []string{"fields", "cookies", "params", "patterns", "matches", "words", "words_file"}

// readNames reads a list of names, and splits each item at its commas. As one name, "a, b" would silently hide nothing.
func readNames(v conf.Value) (names []string) {
	for name := range strings.FieldsFuncSeq(strings.Join(v.Strings(), ","), func(r rune) bool { return r == ',' || r == '，' }) {
		names = append(names, strings.TrimSpace(name))
	}
	return names
}

func readWordsFile(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	words, err := mask.ReadWords(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return words, nil
}
