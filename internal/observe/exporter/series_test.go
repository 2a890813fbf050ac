package exporter

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"pgregory.net/rapid"

	"github.com/topo/topo/internal/observe/metrics"
)

func TestTheTextIsWhatPrometheusWouldWrite(t *testing.T) {
	labels := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.SampledFrom([]rune("\\\"\n},n"))), rapid.Just(strings.Repeat("x", chunkSize/3)))
	values := rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{0, -1, 999_999, 1e6, math.Inf(1), math.Inf(-1), math.NaN()}))
	rapid.Check(t, func(t *rapid.T) {
		all, label, value := families{}, labels.Draw(t, "label"), values.Draw(t, "value")
		s := series{families: all}.with("topology", "t").with("name", label)
		var h metrics.Histogram
		h.Add(rapid.Float64Range(0, 1e13).Draw(t, "observed"), 3)
		s.gauge("level", "A gauge.", value)
		s.counter("level", "A counter.", value)
		s.histogram("sizes", "A histogram.", h.Report(rapid.Float64Range(0, 1).Draw(t, "low"), rapid.Float64Range(1, 1e13).Draw(t, "high")))

		var got, want strings.Builder
		if err := all.writeTo(&got); err != nil {
			t.Fatal(err)
		}
		parser := expfmt.NewTextParser(model.LegacyValidation)
		parsed, err := parser.TextToMetricFamilies(strings.NewReader(got.String()))
		if err != nil || len(parsed) != 3 {
			t.Fatalf("%v, in:\n%.2000s", err, got.String())
		}
		gauge := parsed["topo_level"].GetMetric()[0]
		if v := gauge.GetGauge().GetValue(); gauge.GetLabel()[1].GetValue() != label || v != value && !math.IsNaN(value) {
			t.Errorf("it is read as %.2000v", gauge)
		}
		for _, name := range slices.Sorted(maps.Keys(parsed)) {
			if _, err := expfmt.MetricFamilyToText(&want, parsed[name]); err != nil {
				t.Fatal(err)
			}
		}
		if got.String() != want.String() {
			t.Errorf("got\n%.2000s\nwant\n%.2000s", got.String(), want.String())
		}
	})
}
