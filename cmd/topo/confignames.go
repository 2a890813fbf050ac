package main

import (
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
)

// The daemons are libraries, so their errors and warnings name a setting by its Go field, as in "Config.Listen".
// The commands that run them show the flag instead.

// quotedOrWord matches a quoted string or a word. A whole path is one word, so /data/Config.Dir is not taken for a field.
var quotedOrWord = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|\S+`)

// configFlags maps the fields of nimbus.Config and supervisor.Config to the flags that set them.
var configFlags = map[string]string{
	"Config.Advertise":     "--advertise",
	"Config.AllowUsers":    "--allow-user",
	"Config.Certs":         "--certs",
	"Config.Checkpoints":   "--checkpoints",
	"Config.Cores":         "--cores",
	"Config.Dir":           "--dir",
	"Config.EnvDir":        "--env-dir",
	"Config.EnvFiles":      "--env-file",
	"Config.Etcd":          "--etcd",
	"Config.FailoverAfter": "--failover-after",
	"Config.Health":        "--health",
	"Config.Insecure":      "--insecure",
	"Config.KeepBlobs":     "--keep-blobs",
	"Config.KeepLogs":      "--keep-logs",
	"Config.Listen":        "--listen",
	"Config.MemoryBytes":   "--memory",
	"Config.PassEnv":       "--pass-env",
	"Config.Web":           "--web",
	"Config.WebCert":       "--web-cert",
	"Config.WebHosts":      "--web-host",
	"Config.WorkerUsers":   "--worker-user",
}

// withFlagNames replaces each word of text that is a Config field with its flag. A word that the user has typed in args
// stays as it is, because messages show paths unquoted.
func withFlagNames(text string, args []string) string {
	typed := strings.FieldsFunc(strings.Join(args, " "), func(r rune) bool { return strings.ContainsRune(" =,", r) })
	return quotedOrWord.ReplaceAllStringFunc(text, func(word string) string {
		field := strings.Trim(word, "(),:;")
		flag, ok := configFlags[field]
		if !ok || slices.Contains(typed, field) {
			return word
		}
		return strings.Replace(word, field, flag, 1)
	})
}

// flagError is a daemon's error, worded for the command line.
type flagError struct{ error }

func (e flagError) Error() string { return withFlagNames(e.error.Error(), os.Args) }
func (e flagError) Unwrap() error { return e.error }

// nameFlags returns err, which may be nil, with flags in place of Config fields.
func nameFlags(err error) error {
	if err == nil {
		return nil
	}
	return flagError{err}
}

// nameFlagsInLog rewrites a log line's message and its attributes of type error. What a worker has reported is logged
// as a string and stays as it is, because the Config that it names is a connector's.
func nameFlagsInLog(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.MessageKey {
		return slog.String(a.Key, withFlagNames(a.Value.String(), os.Args))
	}
	if err, ok := a.Value.Any().(error); ok {
		return slog.Any(a.Key, flagError{err})
	}
	return a
}
