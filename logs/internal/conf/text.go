package conf

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

// Text is a setting that may name environment variables as ${VAR}. It is kept
// as written until the code that uses it expands it, so that a secret is read
// on the host that has it and never appears in the topology's graph. "$${" is a
// literal "${".
type Text struct {
	written string
	where   string
	line    int
}

// variable matches an escaped opening, a well-formed reference, or else a stray opening.
var variable = regexp.MustCompile(`\$\$\{|\$\{[A-Za-z_]\w*\}|\$\{`)

// Text returns the value, or def, for later expansion.
func (v Value) Text(def string) Text {
	s, ok := v.scalar()
	if !ok {
		s = def
	}
	if slices.Contains(variable.FindAllString(s, -1), "${") {
		v.Failf(`a variable is written ${NAME}, with letters, digits and '_'; for a literal "${", write "$${"`)
	}
	return Text{s, v.Where(), v.line}
}

// Texts returns the items of a list, for later expansion.
func (v Value) Texts() []Text {
	var texts []Text
	for _, item := range v.List() {
		texts = append(texts, item.Text(""))
	}
	return texts
}

// String returns the text as it is written, which is safe to show.
func (t Text) String() string { return t.written }

// Errorf returns an error that starts with the text's place in the file.
func (t Text) Errorf(format string, args ...any) error {
	return mistake{t.line, t.where + ": " + fmt.Sprintf(format, args...)}
}

// Env expands texts for a function that Resolve or Validate calls.
type Env struct {
	lookup func(name string) (string, bool)
	unset  []error
}

// Resolve calls settings with an Env that expands texts from this process's
// environment. If settings uses variables that are not set, the error names
// them all.
func Resolve[T any](settings func(*Env) (T, error)) (T, error) {
	env := Env{lookup: os.LookupEnv}
	result, err := settings(&env)
	return result, cmp.Or(errors.Join(env.unset...), err)
}

// Validate notes the error that Resolve would return, provided that the error
// does not depend on any variable. It never reads the environment. Call it
// after Close. It does nothing if the mapping already has a mistake.
func Validate[T any](m *Map, settings func(*Env) (T, error)) {
	if len(m.doc.mistakes) > m.mistakesBefore {
		return
	}
	env := Env{lookup: func(string) (string, bool) { return "", false }}
	if _, err := settings(&env); env.unset == nil {
		if placed, ok := errors.AsType[mistake](err); ok {
			m.doc.mistakes = append(m.doc.mistakes, placed)
		} else {
			m.Check(err)
		}
	}
}

// Expand returns t with its variables replaced. Their values are not expanded again.
func (e *Env) Expand(t Text) string {
	return variable.ReplaceAllStringFunc(t.written, func(match string) string {
		if !strings.HasSuffix(match, "}") {
			return "${"
		}
		name := match[2 : len(match)-1]
		value, ok := e.lookup(name)
		if !ok {
			e.unset = append(e.unset, t.Errorf("the environment variable %s is not set", name))
		}
		return value
	})
}

// ExpandAll expands each of the texts.
func (e *Env) ExpandAll(texts []Text) []string { return EachText(texts, e.Expand) }

// EachText returns the result of convert for each of the texts. Give it [Text.String] or [Text.Expanded].
func EachText(texts []Text, convert func(Text) string) (all []string) {
	for _, t := range texts {
		all = append(all, convert(t))
	}
	return all
}

// Strings returns the items of a list.
func (v Value) Strings() (all []string) {
	for _, item := range v.List() {
		all = append(all, item.String(""))
	}
	return all
}

// Resolve expands the text with this process's environment. The error names the variables that are not set.
func (t Text) Resolve() (string, error) {
	return Resolve(func(env *Env) (string, error) { return env.Expand(t), nil })
}

// Expanded is like Resolve, but returns the text as it is written if one of its variables is not set.
func (t Text) Expanded() string {
	value, err := t.Resolve()
	if err != nil {
		return t.written
	}
	return value
}
