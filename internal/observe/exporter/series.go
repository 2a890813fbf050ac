package exporter

// This file writes the text format itself. Prometheus's expfmt builds a tree of messages and escapes every label of
// every line again, which takes most of a second for the 400,000 lines of a thousand topologies.

import (
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// A family's text is kept in fixed-size chunks, so that growing it never copies it.
const (
	chunkSize = 64 << 10
	lineRoom  = 1 << 10 // enough for nearly every line
)

// families collects the output of one scrape, by metric name.
type families map[string]*family

// family is the text of one metric. The format requires a metric's lines to be contiguous.
type family struct {
	name string
	full [][]byte
	text []byte
}

// writeTo writes the families in the order of their names.
func (all families) writeTo(w io.Writer) error {
	for _, f := range slices.SortedFunc(maps.Values(all), func(a, b *family) int { return strings.Compare(a.name, b.name) }) {
		for _, chunk := range append(f.full, f.text) {
			if _, err := w.Write(chunk); err != nil {
				return err
			}
		}
	}
	return nil
}

// add appends one sample. The labels are already formatted, without the braces. le is a bucket's upper bound, or empty.
func (f *family) add(suffix, labels, le string, value float64) {
	if len(f.text) > chunkSize-lineRoom {
		f.full, f.text = append(f.full, f.text), make([]byte, 0, chunkSize)
	}
	line := append(append(f.text, f.name...), suffix...)
	line = append(append(line, '{'), labels...)
	if le != "" {
		line = append(append(append(line, `,le="`...), le...), '"')
	}
	line = appendNumber(append(line, "} "...), value)
	f.text = append(line, '\n')
}

func appendNumber(text []byte, value float64) []byte {
	if value >= 0 && value < 1e6 && value == math.Trunc(value) { // AppendInt produces the same digits, much faster
		return strconv.AppendInt(text, int64(value), 10)
	}
	return strconv.AppendFloat(text, value, 'g', -1, 64)
}

// series adds metrics that share one or more labels. Its methods take names without "topo_" and "_total", and help
// texts without backslashes or line breaks.
type series struct {
	families families
	labels   string
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func (s series) with(name, value string) series {
	if s.labels != "" {
		name = "," + name
	}
	s.labels += name + `="` + labelEscaper.Replace(value) + `"`
	return s
}

func (s series) family(name, suffix, help, kind string) *family {
	f := s.families[name+suffix]
	if f == nil {
		f = &family{name: "topo_" + name + suffix}
		f.text = []byte("# HELP " + f.name + " " + help + "\n# TYPE " + f.name + " " + kind + "\n")
		s.families[name+suffix] = f
	}
	return f
}

func (s series) gauge(name, help string, value float64) {
	s.family(name, "", help, "gauge").add("", s.labels, "", value)
}

func (s series) counter(name, help string, value float64) {
	s.family(name, "_total", help, "counter").add("", s.labels, "", value)
}

// boundTexts holds the formatted form of every possible bucket bound.
var boundTexts = func() map[float64]string {
	texts := map[float64]string{}
	for _, bound := range metrics.CoarseBounds(0, math.Inf(1)) {
		texts[bound] = string(appendNumber(nil, bound))
	}
	return texts
}()

func (s series) histogram(name, help string, reported *topov1.Histogram) {
	var values metrics.Histogram
	values.Merge(reported)
	f, count := s.family(name, "", help, "histogram"), float64(values.Count())
	for _, bound := range metrics.CoarseBounds(reported.GetLow(), reported.GetHigh()) {
		f.add("_bucket", s.labels, boundTexts[bound], float64(values.AtMost(bound)))
	}
	f.add("_bucket", s.labels, "+Inf", count)
	f.add("_sum", s.labels, "", reported.GetSum())
	f.add("_count", s.labels, "", count)
}
