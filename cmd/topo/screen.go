package main

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/term"
)

// The bytes that a raw terminal sends for keys. For an arrow key, this is the last byte of its escape sequence.
const (
	keyInterrupt = 3
	keyEnd       = 4
	keyUp        = 'A'
	keyDown      = 'B'
)

// screen is a full-screen display on the terminal that both stdin and stdout are connected to.
type screen struct {
	keys     chan byte
	resized  chan os.Signal
	scrolled int // lines; draw keeps it within the text
	before   *term.State
}

func openScreen() (*screen, error) {
	before, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return nil, err
	}
	s := &screen{keys: make(chan byte), resized: make(chan os.Signal, 1), before: before}
	signal.Notify(s.resized, syscall.SIGWINCH)
	go func() { // nothing can interrupt the read, so this goroutine runs until the process exits
		for in := bufio.NewReader(os.Stdin); ; {
			key, err := in.ReadByte()
			if err != nil {
				key = keyEnd
			}
			s.keys <- key
		}
	}()
	fmt.Print("\x1b[?1049h\x1b[?25l\x1b[?7l") // use the alternate screen, hide the cursor, and do not wrap lines
	return s, nil
}

func (s *screen) close() {
	fmt.Print("\x1b[?7h\x1b[?25h\x1b[?1049l")
	_ = term.Restore(int(os.Stdin.Fd()), s.before) // it fails only if the terminal has gone
}

// draw overwrites the screen without clearing it, to avoid flicker. The title and the text must be safe for a terminal.
func (s *screen) draw(title, text string) {
	_, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || height < 2 {
		height = 24
	}
	lines := strings.Split("\n"+strings.TrimSuffix(text, "\n"), "\n")
	s.scrolled = max(0, min(s.scrolled, len(lines)-height+1))
	lines = lines[s.scrolled:min(len(lines), s.scrolled+height-1)]
	fmt.Print("\x1b[H\x1b[7m "+title+" \x1b[m\x1b[K\r\n", strings.Join(lines, "\x1b[K\r\n"), "\x1b[J")
}
