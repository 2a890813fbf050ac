package supervisor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/topo/topo/internal/cluster/program"
)

const maxEnvFileBytes = 1 << 20

var (
	lineEnd = regexp.MustCompile(`\r\n|\r|\n`)
	export  = regexp.MustCompile(`^export\s+`)
	// comment matches the start of a comment after an unquoted value.
	comment = regexp.MustCompile(`\s#`)
)

// readEnvFile returns the variables in a file, as NAME=VALUE.
func readEnvFile(path string) ([]string, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read a file of variables: %w", err)
	}
	defer f.Close()
	env, err := parseEnv(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return env, nil
}

// parseEnv reads lines of NAME=VALUE. It allows a byte-order mark, any line ends, blank lines, comments, a leading
// "export", spaces around the =, and quotes around the value, which may then have several lines. Nothing is expanded or
// unescaped. Its errors give a line's number and never its text.
func parseEnv(r io.Reader) ([]string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxEnvFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxEnvFileBytes {
		return nil, fmt.Errorf("a file of variables may be at most %d bytes", maxEnvFileBytes)
	}
	var env []string
	lines := lineEnd.Split(string(data), -1)
	for i := 0; i < len(lines); i++ {
		line := strings.TrimLeft(lines[i], "\ufeff \t") // concatenated files each have a byte-order mark
		if text := strings.TrimSpace(line); text == "" || text[0] == '#' || text[0] == ';' {
			continue
		}
		name, text, assigns := strings.Cut(export.ReplaceAllString(line, ""), "=")
		value, more, err := parseValue(text, lines[i+1:])
		if assigns {
			line = strings.TrimSpace(name) + "=" + value
		}
		if err == nil {
			err = program.CheckEnv([]string{line})
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		env = append(env, line)
		i += more
	}
	return env, nil
}

// parseValue reads the text after a line's =. It returns how many of the following lines belong to the value.
func parseValue(text string, following []string) (value string, more int, err error) {
	trimmed := strings.TrimSpace(text)
	switch {
	case strings.IndexAny(trimmed, "“”„‘’") == 0:
		return "", 0, errors.New(`the value is in typographic quotes: use " or '`)
	case strings.IndexAny(trimmed, `"'`) != 0:
		value, err = parseBare(text)
		return value, 0, err
	}
	quote := trimmed[:1]
	_, text, _ = strings.Cut(text, quote)
	lines := []string{text}
	for ; !strings.Contains(lines[more], quote) && more < len(following); more++ {
		lines = append(lines, following[more])
	}
	value, rest, closed := strings.Cut(strings.Join(lines, "\n"), quote)
	switch {
	case closed && (strings.TrimSpace(rest) == "" || comment.MatchString(rest) && strings.TrimSpace(rest)[0] == '#'):
		return value, more, nil
	case closed && more == 0 && strings.HasSuffix(trimmed, quote): // the value contains its own quote character
		return trimmed[1 : len(trimmed)-1], 0, nil
	}
	return "", 0, errors.New("a quoted value must end with the same quote, at the end of a line or before a comment")
}

// parseBare reads a value that has no quotes.
func parseBare(text string) (string, error) {
	at := comment.FindStringIndex(text)
	if at == nil {
		return strings.TrimSpace(text), nil
	}
	if rest := text[at[1]:]; rest != "" && rest[0] != ' ' && rest[0] != '\t' {
		return "", errors.New("the # may start a comment or belong to the value: put a space after it, or the value in quotes")
	}
	return strings.TrimSpace(text[:at[0]]), nil
}
