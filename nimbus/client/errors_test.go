package client

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestRewordLeavesTheUsersTextAlone(t *testing.T) {
	for _, text := range []string{
		`counts has no component "or choose another --name"`,
		"there is no host \"a \\\" `topo list`\"",
		"orders--from did not start: worker 0 on h: the flag --timeout needs --env: set it",
		"its last output:\nsee `topo status`",
	} {
		if got := reword(errors.New(text)).Error(); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}

// A phrase that has been changed where it is written would reach the user with its flag.
func TestEveryPhraseIsInTheSource(t *testing.T) {
	var source strings.Builder
	for _, dir := range []string{"../../internal", "../../nimbus", "../../supervisor"} {
		err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			isSource := filepath.Ext(path) == ".go" && !strings.HasSuffix(path, "_test.go")
			if err != nil || !isSource || strings.Contains(path, "nimbus/client") {
				return err
			}
			text, err := os.ReadFile(path)
			source.Write(text)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	joined := regexp.MustCompile(`" ?\+\s+"`).ReplaceAllString(source.String(), "")
	for _, table := range []map[string]string{phrases, prefixes} {
		for phrase := range table {
			// Package endpoint formats this flag into its messages.
			if !strings.Contains(joined, phrase) && !strings.Contains(joined, strings.Replace(phrase, "--nimbus-user", "%s", 1)) {
				t.Errorf("no message has %q", phrase)
			}
		}
	}
}
