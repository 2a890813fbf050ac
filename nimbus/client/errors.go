package client

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/topo/topo/internal/cluster/control"
)

// Test for these errors with errors.Is.
var (
	ErrNotFound    = errors.New("the cluster has no such topology")
	ErrUnreachable = errors.New("no nimbus can be reached")
)

// Nimbus and package control word their advice for the topo command, and much of it arrives as text over gRPC. This
// file rewords that advice for Go. It matches whole phrases and never a bare flag, because the same messages carry the
// user's names and paths, and the errors of the user's program.

// phrases maps each piece of advice that names a flag to its wording for this package.
var phrases = map[string]string{
	"its address with --nimbus or TOPO_NIMBUS":                       "its address with Config.Nimbus",
	"another version: check --nimbus":                                "another version: check Config.Nimbus",
	"use the leader, with --nimbus":                                  "use the leader, with Config.Nimbus",
	"with --certs or TOPO_CERTS":                                     "with Config.Certs",
	"so give --certs a folder":                                       "so give Config.Certs a folder",
	"and pass it with --certs":                                       "and pass it with Config.Certs",
	"use --certs, or accept any user's with --nimbus-user":           "use Config.Certs, or accept any user's with Config.NimbusUsers",
	"you mean, give --nimbus-user":                                   "you mean, give Config.NimbusUsers",
	"within the --timeout of":                                        "within the Config.Timeout of",
	"start it with --certs too, or leave out --certs and TOPO_CERTS": "start it with nimbus.Config.Certs, or leave out Config.Certs",

	"--tags is for a package, and":      "Program.Tags is for a package, and",
	"or leave --tags out":               "or leave Program.Tags out",
	"--file would add":                  "Program.Files would add",
	"holds only the --file files":       "holds only Program.Files",
	"with a --file of its own":          "in Program.Files",
	"without NUL, or a --file":          "without NUL, or Program.Files",
	"large settings as a --file":        "large settings in Program.Files",
	"or choose another --name":          "or choose another Submission.Name",
	"under another --name":              "under another Submission.Name",
	"savepoint: leave out --from":       "savepoint: leave out Submission.Savepoint",
	"with --forget-hosts to start over": "with Submission.ForgetHosts to start over",

	"--watch cannot be negative":                   "TrialTerms.Watch cannot be negative",
	"--timeout must be more than 0: the new":       "TrialTerms.Timeout must be more than 0: the new",
	"--watch and --timeout can be":                 "TrialTerms.Watch and TrialTerms.Timeout can be",
	"--max-failures is a share":                    "TrialTerms.MaxFailures is a share",
	"further back, give --revision":                "further back, give a revision other than 0",
	"name one from `topo history` with --revision": "name one from Client.History",
	"A rollback takes each name for Forget as --forget NAME. For any other change, make it": "Client.Rollback cannot " +
		"forget state. Make the change",

	"use --certs, or let in every user of this machine with --allow-user": "use TLS, or let in every user with " +
		"nimbus.Config.AllowUsers",
	"its owner starts it with --allow-user":   "its owner starts it with nimbus.Config.AllowUsers",
	"have it started with --allow-user":       "have it started with nimbus.Config.AllowUsers",
	"every supervisor the same --checkpoints": "every supervisor the same supervisor.Config.Checkpoints",
	"the supervisors with --checkpoints URL":  "the supervisors with supervisor.Config.Checkpoints",
	"supervisor's --cores and --memory":       "supervisor's supervisor.Config.Cores and MemoryBytes",
	"a file for --env-file":                   "a file for supervisor.Config.EnvFiles",
	"give the supervisor --pass-env":          "give the supervisor supervisor.Config.PassEnv",
}

// prefixes maps the flag at the very start of an error about one setting to that setting's field.
var prefixes = map[string]string{
	"--nimbus: ": "Config.Nimbus: ", "--nimbus-user: ": "Config.NimbusUsers: ", "--certs: ": "Config.Certs: ",
	"--env: ": "Program.Env: ", "--file ": "Program.Files ",
}

// advice matches a quoted string, a prefix, a phrase, or a command for which Client has a method of the same name.
var advice = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|^(?:` + anyKey(prefixes) + ")|" + anyKey(phrases) +
	"|`topo (list|status|history|kill|savepoint|upgrade|rollback)(?: [\\w.-]+)?`")

func anyKey(m map[string]string) string {
	var keys []string
	for key := range m {
		keys = append(keys, regexp.QuoteMeta(key))
	}
	return strings.Join(keys, "|")
}

// rewordedError is an error whose message is worded for Go.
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

// reword returns err, which may be nil, with this package's methods and fields in place of commands and flags.
//
// It does not change quoted text or the user's paths, which messages show unquoted. Nor does it change the output of
// the compiler or of a worker, which follows a colon at the end of a line.
func reword(err error, paths ...string) error {
	if err == nil {
		return nil
	}
	head, _, _ := strings.Cut(err.Error(), ":\n")
	reworded := advice.ReplaceAllStringFunc(head, func(match string) string {
		if match[0] == '"' || slices.ContainsFunc(paths, func(path string) bool { return strings.Contains(path, match) }) {
			return match
		}
		if match[0] == '`' {
			command := advice.FindStringSubmatch(match)[1]
			return "Client." + strings.ToUpper(command[:1]) + command[1:]
		}
		return cmp.Or(phrases[match], prefixes[match])
	})
	return &rewordedError{err, reworded + err.Error()[len(head):]}
}
