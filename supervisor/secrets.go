package supervisor

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/topo/topo/internal/program"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	maxEnvFileBytes = 1 << 20
	// minSecretBytes spares values such as "1" and "true", whose hiding would garble every message.
	minSecretBytes = 5
)

// secrets reads the env file, and hides its values in whatever the supervisor passes on from a worker: a library's
// error may well quote a password. It is safe for concurrent use.
type secrets struct {
	mu     sync.Mutex
	values []string // from every reading, since older workers still have the older ones; longest first
	env    []string // of the last reading
}

// load returns the variables in the file at path, as NAME=VALUE, or none if path is empty.
func (s *secrets) load(path string) ([]string, error) {
	if path == "" {
		return nil, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the --env-file: %w", err)
	}
	defer f.Close()
	env, err := parseEnv(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.env = env
	for _, v := range env {
		_, value, _ := strings.Cut(v, "=")
		for _, form := range formsOf(value) {
			if len(value) >= minSecretBytes && !slices.Contains(s.values, form) {
				s.values = append(s.values, form)
			}
		}
	}
	slices.SortFunc(s.values, func(a, b string) int { return len(b) - len(a) })
	return env, nil
}

// latest returns the variables of the last load, which the caller must not change.
func (s *secrets) latest() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.env
}

// formsOf returns value as it is, and as it stands between quotes in a log's line, an error or a tapped tuple.
func formsOf(value string) []string {
	quoted := strconv.Quote(value)
	inJSON, _ := json.Marshal(value) // a string always can be
	return []string{value, quoted[1 : len(quoted)-1], string(inJSON[1 : len(inJSON)-1])}
}

// parseEnv reads lines of NAME=VALUE. It allows a byte-order mark, CRLF, blank lines, lines that start with #, a
// leading "export", spaces around the = and quotes around the value. Nothing is expanded or unescaped. Its errors
// give a line's number and never its text.
func parseEnv(r io.Reader) ([]string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxEnvFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxEnvFileBytes {
		return nil, fmt.Errorf("a file of variables may be at most %d bytes", maxEnvFileBytes)
	}
	var env []string
	for i, line := range strings.Split(string(data), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if name, value, ok := strings.Cut(strings.TrimPrefix(line, "export "), "="); ok {
			if value = strings.TrimSpace(value); strings.IndexAny(value, `"'`) == 0 {
				if len(value) < 2 || value[len(value)-1] != value[0] {
					return nil, fmt.Errorf("line %d: a quoted value must end with the same quote, at the line's end", i+1)
				}
				value = value[1 : len(value)-1]
			}
			line = strings.TrimSpace(name) + "=" + value
		}
		if err := program.CheckEnv([]string{line}); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		env = append(env, line)
	}
	return env, nil
}

// hide returns text as valid UTF-8, without any secret.
func (s *secrets) hide(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, value := range s.values {
		text = strings.ReplaceAll(text, value, "[secret]")
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// hideIn hides secrets in all the free text of a report.
func (s *secrets) hideIn(report *topov1.WorkerReport) {
	hideAll := func(problems []*topov1.Problem) {
		for _, p := range problems {
			p.Subject, p.Error = s.hide(p.GetSubject()), s.hide(p.GetError())
		}
	}
	report.Error = s.hide(report.GetError())
	hideAll(report.GetProblems())
	for _, task := range report.GetTasks() {
		task.LastError = s.hide(task.GetLastError())
		hideAll(task.GetProblems())
	}
}
