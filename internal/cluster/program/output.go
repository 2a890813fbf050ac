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
	// linesBefore are shown ahead of a crash, since a C library or the runtime may have given the cause there.
	linesBefore = 3
	// maxCauseLines is how far the stacks may come after the line that starts a crash, and maxLinesAfter how much that is
	// no stack may follow them. Goroutines and child processes print on while a process dies.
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
// When Go crashes it gives the cause first and then the stacks, which can run to megabytes. So a crash at the end is
// shown from its start. The stacks that SIGQUIT asks for have no culprit, so those of the program's own code are shown.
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

// excerpt takes lines one by one, and keeps few.
type excerpt struct {
	count int
	tail  []string
	next  *crash // has begun, but may be only a line that looks like it
	crash *crash // the last that has stacks
}

type crash struct {
	lines     []string
	quit      bool     // it is a dump that SIGQUIT has asked for
	goroutine []string // of such a dump, the one that is being read
	last      int      // the number of its last line that is known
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

// lines returns what to show, and whether it is a crash.
func (e *excerpt) lines() ([]string, bool) {
	c := e.crash
	if c == nil || e.count-c.last > maxLinesAfter {
		return last(e.tail, screenLines), false
	}
	c.endGoroutine()
	if after := e.count - c.last; after > 0 && (c.quit || len(c.lines) == screenLines) { // it may have been a child's crash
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

// endGoroutine keeps the goroutine that has been read if it is the main one, or is in package main. It leaves out the
// runtime's own calls.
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
			i++ // and its file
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
