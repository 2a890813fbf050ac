package program

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/topo/topo/internal/base/printable"
)

const (
	screenLines   = 30
	screenBytes   = 8 << 10
	shownLineSize = 2 << 10
	// linesBefore is how many lines before a crash are shown, because a C library or the runtime may have printed the
	// cause there.
	linesBefore = 3
	// Goroutines and child processes keep printing while a process dies. maxCauseLines is how many lines may come
	// between the first line of a crash and its stacks, and maxLinesAfter is how many other lines may follow the
	// stacks.
	maxCauseLines = 1000
	maxLinesAfter = 1000
	linesAfter    = 5
)

var (
	signalName = regexp.MustCompile(`^SIG[A-Z]+: `)
	registers  = regexp.MustCompile(` (fp|gp)=0x[0-9a-f]+( sp=0x[0-9a-f]+ pc=0x[0-9a-f]+| m=\w+( mp=0x[0-9a-f]+)?)`)
)

// LastOutput returns a screenful of valid UTF-8 from the end of a process's output. Each line goes through hide before
// it is cut.
//
// When a Go program crashes, it prints the cause first and then the stacks, which can run to megabytes. So if the
// output ends in a crash, the start of the crash is shown. A dump caused by SIGQUIT has no failing goroutine, so the
// stacks of the main goroutine and of package main are shown.
func LastOutput(output io.Reader, hide func(string) string) string {
	var e excerpt
	for in := bufio.NewReaderSize(output, 64<<10); ; {
		line, err := in.ReadSlice('\n')
		if len(line) > 0 {
			e.add(string(bytes.TrimRight(line, "\r\n")))
		}
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = in.ReadSlice('\n')
		}
		if err != nil {
			break
		}
	}
	lines, crashed := e.lines()
	for i, line := range lines {
		lines[i] = hide(line)
		if len(lines[i]) > shownLineSize {
			lines[i] = lines[i][:shownLineSize] + "…"
		}
	}
	text := strings.TrimSpace(strings.Join(lines, "\n"))
	if crashed {
		text = text[:min(len(text), screenBytes)]
	}
	return printable.UTF8(text[max(0, len(text)-screenBytes):])
}

// excerpt reads output line by line, and keeps only the lines that LastOutput may show.
type excerpt struct {
	count int
	tail  []string
	next  *crash // a possible crash whose stacks have not appeared yet
	crash *crash // the last crash that has stacks
}

type crash struct {
	lines     []string
	quit      bool     // the crash is a dump caused by SIGQUIT
	goroutine []string // in such a dump, the stack that is being read
	last      int      // the number of the last line known to belong to the crash
}

func (e *excerpt) add(line string) {
	e.count++
	if e.next != nil && e.count-e.next.last > maxCauseLines {
		e.next = nil
	}
	switch {
	case startsCrash(line):
		e.next = &crash{lines: slices.Clone(last(e.tail, linesBefore)), quit: strings.HasPrefix(line, "SIGQUIT: "), last: e.count}
	case e.next != nil && startsStack(line):
		e.crash, e.next = e.next, nil
	}
	if e.next != nil {
		e.next.keep(line)
	} else if e.crash != nil && e.count-e.crash.last <= maxLinesAfter {
		e.crash.addStack(line, e.count)
	}
	e.tail = append(e.tail, line)
	if len(e.tail) > 8*screenLines {
		e.tail = append(e.tail[:0], last(e.tail, screenLines)...)
	}
}

// lines returns the lines to show, and whether they are a crash.
func (e *excerpt) lines() ([]string, bool) {
	c := e.crash
	if c == nil || e.count-c.last > maxLinesAfter {
		return last(e.tail, screenLines), false
	}
	c.endGoroutine()
	// The crash may have been a child's, so show the end too.
	if after := e.count - c.last; after > 0 && (c.quit || len(c.lines) == screenLines) {
		return slices.Concat(c.lines, []string{"…"}, last(e.tail, min(after, linesAfter))), true
	}
	return c.lines, true
}

func (c *crash) keep(line string) {
	if len(c.lines) < screenLines {
		c.lines = append(c.lines, line)
	}
}

func (c *crash) addStack(line string, number int) {
	if startsStack(line) || strings.HasPrefix(line, "\t") || isRegister(line) {
		c.last = number
	}
	switch {
	case !c.quit:
		c.keep(line)
	case line == "":
		c.endGoroutine()
	case len(c.goroutine) < 4*screenLines && len(c.lines) < 2*screenLines:
		c.goroutine = append(c.goroutine, line)
	}
}

// endGoroutine keeps the stack that has just been read if it belongs to the main goroutine or has a frame in package
// main. It leaves out the runtime's frames.
func (c *crash) endGoroutine() {
	stack := c.goroutine
	c.goroutine = nil
	inMain := slices.ContainsFunc(stack, func(line string) bool { return strings.HasPrefix(line, "main.") })
	if len(stack) == 0 || !inMain && !strings.HasPrefix(stack[0], "goroutine 1 ") {
		return
	}
	var kept []string
	for i := 0; i < len(stack) && len(kept) < screenLines; i++ {
		if strings.HasPrefix(stack[i], "runtime.") {
			i++ // skip the frame's second line too
		} else {
			kept = append(kept, registers.ReplaceAllString(stack[i], ""))
		}
	}
	c.lines = append(append(c.lines, kept...), "")
}

func startsCrash(line string) bool {
	return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") ||
		strings.HasPrefix(line, "SIG") && signalName.MatchString(line)
}

func startsStack(line string) bool {
	return line == "runtime stack:" || strings.HasPrefix(line, "goroutine ") && strings.HasSuffix(line, "]:")
}

// isRegister recognizes the lines, such as "rax    0xca", with which the dump for a signal ends.
func isRegister(line string) bool {
	name, value, _ := strings.Cut(line, " ")
	return len(name) <= len("rflags") && strings.HasPrefix(strings.TrimLeft(value, " "), "0x")
}

func last(lines []string, n int) []string { return lines[max(0, len(lines)-n):] }
