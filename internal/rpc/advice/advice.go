// Package advice makes errors that name a setting or a remedy, which the topo command and the Go API each word in their
// own terms: "--certs" for one is "Config.Certs" for the other. Only the arguments of type [Setting] and [Remedy] are
// worded, so the user's own text is never changed.
package advice

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/rpc/privatepb"
)

// wordedError is an error together with its text for each front end.
type wordedError struct {
	cause error
	text  string
	words Remedy
}

func (e *wordedError) Error() string { return e.text }
func (e *wordedError) Unwrap() error { return e.cause }

// Errorf is like fmt.Errorf, but keeps both wordings of each argument that is a Setting, a Remedy or an error.
func Errorf(format string, args ...any) error {
	cli, lib := slices.Clone(args), slices.Clone(args)
	for i, arg := range args {
		switch arg := arg.(type) {
		case Setting:
			cli[i], lib[i] = arg.CLI, arg.Go
		case Remedy:
			cli[i], lib[i] = arg.CLI, arg.Go
		case error:
			cli[i], lib[i] = ForCLI(arg), ForGo(arg)
		}
	}
	err := fmt.Errorf(format, args...)
	return &wordedError{err, err.Error(), Remedy{fmt.Errorf(format, cli...).Error(), fmt.Errorf(format, lib...).Error()}}
}

// ForCLI returns err, which may be nil, with flags and commands in its text.
func ForCLI(err error) error { return worded(err, func(r Remedy) string { return r.CLI }) }

// ForGo returns err, which may be nil, with fields and methods in its text.
func ForGo(err error) error { return worded(err, func(r Remedy) string { return r.Go }) }

func worded(err error, choose func(Remedy) string) error {
	if err == nil {
		return nil
	}
	words := wordsOf(err)
	return &wordedError{err, choose(words), words}
}

// wordsOf returns both wordings of err. The text of an ordinary wrapper includes that of the errors that it wraps.
func wordsOf(err error) Remedy {
	causes := []error{errors.Unwrap(err)}
	switch err := err.(type) { //nolint:errorlint // it walks the tree itself
	case *wordedError:
		return err.words
	case interface{ Unwrap() []error }:
		causes = err.Unwrap()
	}
	words := Remedy{err.Error(), err.Error()}
	for _, cause := range causes {
		if cause != nil {
			inner := wordsOf(cause)
			words = Remedy{strings.Replace(words.CLI, cause.Error(), inner.CLI, 1), strings.Replace(words.Go, cause.Error(), inner.Go, 1)}
		}
	}
	return words
}

// Statusf is Errorf for a gRPC handler. The status's message is worded for the command line, so any release can show
// it. The wording for Go is a detail.
func Statusf(code codes.Code, format string, args ...any) error {
	words := wordsOf(Errorf(format, args...))
	s := status.New(code, words.CLI)
	if detailed, err := s.WithDetails(&privatepb.Advice{ForGo: words.Go}); err == nil && words.Go != words.CLI {
		return detailed.Err()
	}
	return s.Err()
}

// FromStatus returns the message of s as an error, with the wordings that Statusf has given it.
func FromStatus(s *status.Status) error {
	words := Remedy{s.Message(), s.Message()}
	for _, detail := range s.Details() {
		if advice, ok := detail.(*privatepb.Advice); ok {
			words.Go = advice.GetForGo()
		}
	}
	return Errorf("%s", words)
}
