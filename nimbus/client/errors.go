package client

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"github.com/topo/topo/internal/cluster/control"
)

// Test for these errors with errors.Is.
var (
	ErrNotFound    = errors.New("the cluster has no such topology")
	ErrUnreachable = errors.New("no nimbus can be reached")
)

// Nimbus and package control word their advice for the topo command. fields maps each flag that they name to the
// field or argument that takes its place here.
var fields = map[string]string{
	"--nimbus": "Config.Nimbus", "--nimbus or TOPO_NIMBUS": "Config.Nimbus", "--nimbus-user": "Config.NimbusUsers",
	"--certs": "Config.Certs", "--certs or TOPO_CERTS": "Config.Certs", "--certs and TOPO_CERTS": "Config.Certs",
	"--file": "Program.Files", "--env": "Program.Env", "--tags": "Program.Tags", "--timeout": "Config.Timeout",
	"--from": "Submission.Savepoint", "--forget-hosts": "Submission.ForgetHosts", "--revision": "a revision other than 0",
	"--watch": "TrialTerms.Watch", "--max-failures": "TrialTerms.MaxFailures",
}

var flagName = regexp.MustCompile(`--[a-z-]+( (or|and) TOPO_[A-Z]+)?`)

// rewordedError is an error whose message names fields in place of flags.
type rewordedError struct {
	cause   error
	message string
}

func (e *rewordedError) Error() string { return e.message }
func (e *rewordedError) Unwrap() error { return e.cause }

func (e *rewordedError) Is(target error) bool {
	return target == ErrNotFound && errors.As(e.cause, new(control.NotFoundError)) ||
		target == ErrUnreachable && errors.As(e.cause, new(control.UnreachableError))
}

// reword returns err, which may be nil, with fields in place of flags. The output of the compiler or of a worker follows
// a colon at the end of a line, and is left as it is. The overrides are pairs of a flag and its field for this error.
func reword(err error, overrides ...string) error {
	if err == nil {
		return nil
	}
	head, _, _ := strings.Cut(err.Error(), ":\n")
	reworded := flagName.ReplaceAllStringFunc(strings.NewReplacer(overrides...).Replace(head), func(flag string) string {
		return cmp.Or(fields[flag], flag)
	})
	return &rewordedError{err, reworded + err.Error()[len(head):]}
}
