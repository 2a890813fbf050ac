package cli

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// showProgress prints the result of describe on standard error until stop is called, and then a last time. On a
// terminal it keeps rewriting one line. Otherwise it prints a line after a second, and then every ten seconds.
func showProgress(describe func() string) (stop func()) {
	terminal := term.IsTerminal(int(os.Stderr.Fd()))
	format, wait, period := "%s (%v)\n", time.Second, 10*time.Second
	if terminal {
		format, wait, period = "\r\x1b[K%s (%v)", 200*time.Millisecond, 200*time.Millisecond
	}
	began, done := time.Now(), make(chan struct{})
	show := func() { fmt.Fprintf(os.Stderr, format, describe(), time.Since(began).Round(100*time.Millisecond)) }
	var showing sync.WaitGroup
	showing.Go(func() {
		for ; ; wait = period {
			select {
			case <-done:
				return
			case <-time.After(wait):
				show()
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		showing.Wait()
		show()
		if terminal {
			fmt.Fprintln(os.Stderr)
		}
	})
}
