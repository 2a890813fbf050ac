package main

// Flags for numbers and spans of time, which say in plain words what they take.

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// whole is the value of a flag that takes a whole number.
type whole[N uint32 | uint64] struct {
	n *N
	// hint says what to give in place of a number that is negative or huge.
	hint string
}

func (w whole[N]) String() string { return strconv.FormatUint(uint64(*w.n), 10) }
func (whole[N]) Type() string     { return "uint" }

func (w whole[N]) Set(value string) error {
	n, err := strconv.ParseUint(strings.TrimSpace(value), 10, 64)
	if err != nil || uint64(N(n)) != n {
		return errors.New(w.hint)
	}
	*w.n = N(n)
	return nil
}

// workerCount is the value of --workers. Nimbus knows the exact limit, and names it.
func workerCount(n *uint32) whole[uint32] {
	return whole[uint32]{n, "give a whole number of workers, such as 4, and no more than the topology has tasks"}
}

// maxSpan keeps every deadline that is made of a flag from overflowing.
const maxSpan = 365 * 24 * time.Hour

// span is the value of a flag that takes a span of time.
type span time.Duration

func spanOf(d *time.Duration, initial time.Duration) *span {
	*d = initial
	return (*span)(d)
}

func (s *span) String() string {
	if *s == 0 {
		return "0" // which the help leaves out
	}
	return time.Duration(*s).String()
}

func (*span) Type() string { return "duration" }

func (s *span) Set(value string) error {
	d, err := time.ParseDuration(value)
	switch {
	case err == nil && d < 0:
		return errors.New("a span of time cannot be negative")
	case err != nil || d > maxSpan:
		return fmt.Errorf("give a span of time with its unit, such as 30s or 5m, of %.0fh at most", maxSpan.Hours())
	}
	*s = span(d)
	return nil
}
