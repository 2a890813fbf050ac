package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/view"
)

// topCommand holds the flags and arguments of `topo top`.
type topCommand struct {
	client *control.Client
	names  []string // empty for all topologies
	every  time.Duration
	frames uint
	tasks  bool
}

func (c *cli) top() *cobra.Command {
	var t topCommand
	cmd := &cobra.Command{
		Use:   "top [NAME]...",
		Short: "Watch the components' rates and loads, and the diagnosis",
		Long: `Watch the rates and loads of every topology's components, or of those that are named.

On a terminal it fills the screen: t shows or hides the tasks, the arrows scroll, and q quits. With --frames, with
-o json, or into a pipe, it prints one frame after another, and by default only one.`,
		ValidArgsFunction: c.completeName,
		PreRunE:           cmdline.RefuseIf(func() bool { return t.every < 100*time.Millisecond }, "--every must be at least 100ms"),
		RunE: c.withClient(func(cmd *cobra.Command, client *control.Client, args []string) error {
			t.client, t.names = client, args
			frame, err := t.fetch(cmd.Context())
			if err != nil {
				return err
			}
			if !c.output.IsJSON() && !cmd.Flags().Changed("frames") &&
				term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
				return t.fillScreen(cmd.Context(), frame)
			}
			for printed := uint(1); err == nil; printed++ {
				if c.output.IsJSON() {
					err = output.JSONLine(cmd.OutOrStdout(), frame)
				} else {
					_, err = fmt.Fprintln(cmd.OutOrStdout(), frame.Table(t.tasks))
				}
				if err != nil || printed == t.frames {
					return err
				}
				frame, err = t.next(cmd.Context())
			}
			if cmd.Context().Err() != nil {
				return nil
			}
			return err
		}),
	}
	cmd.Flags().DurationVar(&t.every, "every", 2*time.Second, "the pause between two frames")
	cmd.Flags().UintVarP(&t.frames, "frames", "n", 1, "print this `number` of frames; 0 for no limit")
	cmd.Flags().BoolVar(&t.tasks, "show-tasks", false, "show each task")
	return cmd
}

func (t *topCommand) next(ctx context.Context) (view.Top, error) {
	if !wait.Sleep(ctx, t.every) {
		return nil, ctx.Err()
	}
	return t.fetch(ctx)
}

func (t *topCommand) fetch(ctx context.Context) (view.Top, error) {
	names := t.names
	if len(names) == 0 {
		all, err := t.client.Names(ctx)
		if err != nil {
			return nil, err
		}
		names = all
	}
	frame := make(view.Top, len(names))
	var g errgroup.Group
	g.SetLimit(16)
	for i, name := range names {
		g.Go(func() error {
			st, err := t.client.Status(ctx, name)
			if len(t.names) == 0 && errors.As(err, new(control.NotFoundError)) { // it was killed after the list
				return nil
			}
			frame[i] = view.NewStatus(st)
			return err
		})
	}
	err := g.Wait()
	return slices.DeleteFunc(frame, func(s view.Status) bool { return s.Name == "" }), err
}

// fillScreen shows frames until the user quits. After an error it keeps the last frame, and tries again.
func (t *topCommand) fillScreen(ctx context.Context, frame view.Top) error {
	s, err := openScreen()
	if err != nil {
		return err
	}
	defer s.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		frame view.Top
		err   error
	}
	results := make(chan result, 1)
	fetchNext := func() {
		frame, err := t.next(ctx)
		results <- result{frame, err}
	}
	go fetchNext()
	for at, trouble := time.Now(), ""; ; {
		s.draw("topo top at "+at.Format(time.TimeOnly)+"   t: tasks   ↑↓: scroll   q: quit", trouble+frame.Table(t.tasks))
		select {
		case r := <-results:
			trouble = ""
			if r.err != nil {
				trouble = printable.Line(r.err.Error()) + "\n\n"
			} else {
				frame, at = r.frame, time.Now()
			}
			go fetchNext()
		case key := <-s.keys:
			switch key {
			case 'q', keyInterrupt, keyEnd:
				return nil
			case 't':
				t.tasks = !t.tasks
			case 'k', keyUp:
				s.scrolled--
			case 'j', keyDown:
				s.scrolled++
			}
		case <-s.resized:
		case <-ctx.Done():
			return nil
		}
	}
}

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
