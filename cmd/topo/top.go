package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/observe/view"
)

// watcher is a run of top.
type watcher struct {
	client *control.Client
	names  []string // none for all
	every  time.Duration
	frames uint
	tasks  bool
}

func (c *cli) top() *cobra.Command {
	var w watcher
	cmd := &cobra.Command{
		Use:   "top [NAME]...",
		Short: "Watch the components' rates and loads, and the diagnosis",
		Long: `Watch the rates and loads of every topology's components, or of those that are named.

On a terminal it fills the screen: t shows or hides the tasks, the arrows scroll, and q quits. With --frames, with
-o json, or into a pipe, it prints one frame after another, and by default only one.`,
		ValidArgsFunction: c.completeName,
		PreRunE: func(*cobra.Command, []string) error {
			if c.understood = w.every >= 100*time.Millisecond; !c.understood {
				return errors.New("--every must be at least 100ms")
			}
			return nil
		},
		RunE: c.withClient(func(cmd *cobra.Command, client *control.Client, args []string) error {
			w.client, w.names = client, args
			frame, err := w.take(cmd.Context())
			if err != nil {
				return err
			}
			if c.output != "json" && !cmd.Flags().Changed("frames") &&
				term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
				return w.fillScreen(cmd.Context(), frame)
			}
			for printed := uint(1); err == nil; printed++ {
				if c.output == "json" {
					err = printLine(cmd, frame)
				} else {
					_, err = fmt.Fprintln(cmd.OutOrStdout(), frame.Table(w.tasks))
				}
				if err != nil || printed == w.frames {
					return err
				}
				frame, err = w.next(cmd.Context())
			}
			if cmd.Context().Err() != nil {
				return nil
			}
			return err
		}),
	}
	cmd.Flags().DurationVar(&w.every, "every", 2*time.Second, "the pause between two frames")
	cmd.Flags().UintVarP(&w.frames, "frames", "n", 1, "print this `number` of frames; 0 for no end")
	cmd.Flags().BoolVar(&w.tasks, "show-tasks", false, "show each task")
	return cmd
}

func (w *watcher) next(ctx context.Context) (view.Top, error) {
	select {
	case <-time.After(w.every):
		return w.take(ctx)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (w *watcher) take(ctx context.Context) (view.Top, error) {
	names := w.names
	if len(names) == 0 {
		all, err := w.client.Names(ctx)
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
			st, err := w.client.Status(ctx, name)
			if len(w.names) == 0 && errors.As(err, new(control.NotFoundError)) { // it was killed after the list
				return nil
			}
			frame[i] = view.NewStatus(st)
			return err
		})
	}
	err := g.Wait()
	return slices.DeleteFunc(frame, func(s view.Status) bool { return s.Name == "" }), err
}

// fillScreen shows frames until it is told to quit. After an error it keeps the last frame, and tries again.
func (w *watcher) fillScreen(ctx context.Context, frame view.Top) error {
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
	fetch := func() {
		frame, err := w.next(ctx)
		results <- result{frame, err}
	}
	go fetch()
	for at, trouble := time.Now(), ""; ; {
		s.draw("topo top at "+at.Format(time.TimeOnly)+"   t: tasks   ↑↓: scroll   q: quit", trouble+frame.Table(w.tasks))
		select {
		case r := <-results:
			trouble = ""
			if r.err != nil {
				trouble = printable.Line(r.err.Error()) + "\n\n"
			} else {
				frame, at = r.frame, time.Now()
			}
			go fetch()
		case key := <-s.keys:
			switch key {
			case 'q', keyInterrupt, keyEnd:
				return nil
			case 't':
				w.tasks = !w.tasks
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
