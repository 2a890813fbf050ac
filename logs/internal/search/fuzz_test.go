package search

import (
	"encoding/json"
	"testing"
	"time"
)

// FuzzNaming checks that the name of any system's index is taken apart into what it was made of.
func FuzzNaming(f *testing.F) {
	f.Add("log-{system}", "", "shop-eu", "2026q4")
	f.Add("a{system}.b", "all", "航班", "2026.02.28")
	f.Fuzz(func(t *testing.T, pattern, alias, system, period string) {
		n, err := ParseNaming(pattern, alias)
		if err != nil || system == "" {
			return
		}
		want, isPeriod := parsePeriod(period, time.UTC)
		got, ok := n.split(n.stem(system)+"-"+period, time.UTC)
		if isPeriod && (!ok || got != address{n.stem(system), want, 1}) {
			t.Fatalf("got %v, %v; want %q, %v", got, ok, n.stem(system), want)
		}
	})
}

// FuzzFilter checks that a record is found by its own message and by its own field.
func FuzzFilter(f *testing.F) {
	f.Add("用户登陆 userId = 10", "a.b", "İ")
	f.Fuzz(func(t *testing.T, message, name, value string) {
		message, name, value = string([]rune(message)), string([]rune(name)), string([]rune(value)) // as in a record
		record, _ := json.Marshal(map[string]any{"message": message, "fields": map[string]string{name: value}})
		if !(Filter{Texts: []string{message}, Fields: []Pair{{Name: name, Value: value}}}).Match(record) {
			t.Fatalf("%s is not found", record)
		}
	})
}
