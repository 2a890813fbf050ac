package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// moment is the value of a flag that takes a time.
type moment struct{ to **timestamppb.Timestamp }

func (m moment) Type() string   { return "time" }
func (m moment) String() string { return "" }

func (m moment) Set(s string) error {
	t, err := parseMoment(strings.TrimSpace(s), time.Now())
	*m.to = timestamppb.New(t)
	return err
}

// parseMoment takes no time of day without a zone, since whose zone that would be is anyone's guess.
func parseMoment(s string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", time.DateOnly} {
		if t, err := time.Parse(layout, s); err == nil {
			return t, nil
		}
	}
	if age, err := time.ParseDuration(s); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	if number, ok := strings.CutSuffix(s, "d"); ok {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return now.Add(-time.Duration(days) * 24 * time.Hour), nil
		}
	}
	return time.Time{}, errors.New("write a time with its zone (2026-03-01T08:00:00+08:00), a date in UTC " +
		"(2026-03-01), or an age (15m, 2h, 7d)")
}
