//go:build services

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// An application writes one log, which logrotate rotates. Each entry is one write, as a logging library makes it.
type application struct {
	system string // also the name of its log, before .log
	dir    string
	java   bool
	// reopens is for rotation by rename. It opens its file again now and then, so for a while it writes to the old one.
	reopens bool

	written map[string]int // how often it has written each line
}

func (a *application) path() string { return filepath.Join(a.dir, a.system+".log") }

// entry returns the text of the nth entry, and what follows it after a pause, if anything.
func (a *application) entry(n int) (text, late string) {
	const stamp = "2026-03-14 09:00:00,000"
	if !a.java { // its lines have no time
		switch n % 10 {
		case 0:
			return "the same all along\n", ""
		case 1:
			return strings.Repeat(fmt.Sprintf("the same thrice %d\n", n), 3), ""
		}
		return fmt.Sprintf("plain line %d %s\n", n, strings.Repeat("x", n%200)), ""
	}
	switch {
	case n%1500 == 700:
		return fmt.Sprintf("%s [a.Job]-[ERROR] failure %d\n\tat early.Job.run(%[2]d)\n", stamp, n),
			fmt.Sprintf("\tat late.Job.run(%d)\n", n)
	case n%10 == 0:
		return stamp + " [a.Health]-[INFO] the same all along\n", ""
	case n%10 == 1:
		return fmt.Sprintf("%s [a.Shop]-[ERROR] failure %d\njava.io.IOException: whole %[2]d\n\tat whole.Shop.buy(%[2]d)\n"+
			"Caused by: whole.DiskError: %[2]d\n\t... %[2]d more\n", stamp, n), ""
	}
	return fmt.Sprintf("%s [a.Shop]-[INFO] 用户 %d %s\n", stamp, n, strings.Repeat("x", n%200)), ""
}

// run writes up to 2,500 entries a second until ctx ends.
func (a *application) run(ctx context.Context, pause time.Duration) (err error) {
	a.written = map[string]int{}
	var file *os.File
	write := func(text string) {
		_, writeErr := file.WriteString(text)
		err = errors.Join(err, writeErr)
		for line := range strings.Lines(text) {
			a.written[line]++
		}
	}
	for n := 0; ctx.Err() == nil && err == nil; n++ {
		if n == 0 || a.reopens && n%100 == 0 {
			_ = file.Close() // nil at first
			if file, err = os.OpenFile(a.path(), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644); err != nil {
				return err
			}
		}
		text, late := a.entry(n)
		write(text)
		if late != "" {
			time.Sleep(pause)
			write(late)
		}
		if n%5 == 0 {
			time.Sleep(2 * time.Millisecond)
		}
	}
	return errors.Join(err, file.Close())
}

// held returns how often each line occurs in the live and rotated files.
//
// That is less than was written. With copytruncate, what is written after the copy has been made and before the file is
// truncated is in neither, and the copy can end in the middle of a line. Such ends are returned apart.
func (a *application) held() (lines map[string]int, torn map[string]bool, files int, err error) {
	lines, torn = map[string]int{}, map[string]bool{}
	paths, err := filepath.Glob(a.path() + "*")
	for _, path := range paths {
		text, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr)
		for line := range strings.Lines(string(text)) {
			if strings.HasSuffix(line, "\n") {
				lines[line]++
			} else {
				torn[line+"\n"] = true
			}
		}
	}
	return lines, torn, len(paths), err
}

// compare checks the stored lines. Each must be stored as often as the files hold it at least, and as often as it was
// written at most. Only a line that copytruncate dropped falls in between: it is stored if the agent read it in time.
func (a *application) compare(stored map[string]int) (summary string, err error) {
	held, torn, files, err := a.held()
	if err != nil {
		return "", err
	}
	var missing, extra []string
	for line, n := range held {
		if stored[line] < n {
			missing = append(missing, line)
		}
	}
	for line, n := range stored {
		if n > a.written[line] && !torn[line] {
			extra = append(extra, line)
		}
	}
	summary = fmt.Sprintf("%s: %d lines written, %d held in %d files, %d stored",
		a.system, total(a.written), total(held), files, total(stored))
	switch {
	case len(missing)+len(extra) > 0:
		err = fmt.Errorf("%s; %d are missing, such as %.70q; %d are doubled or were never written, such as %.70q",
			summary, len(missing), missing[:min(3, len(missing))], len(extra), extra[:min(3, len(extra))])
	case a.reopens && total(held) != total(a.written) || files < 5:
		err = fmt.Errorf("%s: the rotation is not as the test meant it", summary)
	}
	return summary, err
}

func total(counts map[string]int) (sum int) {
	for _, n := range counts {
		sum += n
	}
	return sum
}
