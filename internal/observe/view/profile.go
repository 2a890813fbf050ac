package view

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/google/pprof/profile"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/output"
)

// Profile describes a saved profile, and each component's share of it.
type Profile struct {
	File    string `json:"file"`
	Workers int    `json:"workers"`
	// Unit is "nanoseconds" of CPU, a "count" of goroutines, or "bytes".
	Unit  string `json:"unit"`
	Total int64  `json:"total"`
	// Components has the largest first. It is empty for a profile of memory, which Go does not label.
	Components []Share `json:"components"`
}

// Share is one component's part of a profile. The name is empty for the runtime, the transport and all else.
type Share struct {
	Name  string `json:"name"`
	Value int64  `json:"value"`
}

// NewProfile returns the view of p, which has been saved in file.
func NewProfile(p *profile.Profile, file string, workers int) Profile {
	v := Profile{File: file, Workers: workers, Components: []Share{}}
	column, err := p.SampleIndexByName("") // the one that pprof shows
	if err != nil || column < 0 {
		return v
	}
	v.Unit = p.SampleType[column].Unit
	sums := map[string]int64{}
	for _, s := range p.Sample {
		name := ""
		if labels := s.Label["component"]; len(labels) > 0 {
			name = labels[0]
		}
		sums[name] += s.Value[column]
		v.Total += s.Value[column]
	}
	if v.Unit == "bytes" {
		return v
	}
	for name, value := range sums {
		v.Components = append(v.Components, Share{name, value})
	}
	slices.SortFunc(v.Components, func(a, b Share) int {
		return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.Name, b.Name))
	})
	return v
}

// Table returns the shares for a terminal.
func (p Profile) Table() string {
	saved := fmt.Sprintf("Saved the profile of %s in %s, for `go tool pprof`\n",
		english.Plural(p.Workers, "worker", ""), printable.Line(p.File))
	if len(p.Components) == 0 || p.Total == 0 {
		return saved
	}
	rows := [][]any{{"COMPONENT", "GOROUTINES", "SHARE"}}
	for _, s := range p.Components {
		var amount any = s.Value
		if p.Unit == "nanoseconds" {
			rows[0][1], amount = "CPU", time.Duration(s.Value)
		}
		share := fmt.Sprintf("%.0f%%", 100*float64(s.Value)/float64(p.Total))
		rows = append(rows, []any{cmp.Or(s.Name, "(runtime and transport)"), amount, share})
	}
	return output.TableText(rows) + "\n" + saved
}
