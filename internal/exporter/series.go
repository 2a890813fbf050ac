package exporter

import (
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/topo/topo/internal/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// families collects one scrape, by name.
type families map[string]*dto.MetricFamily

// series adds metrics that have some labels in common. The names that it is given lack "topo_" and "_total".
type series struct {
	families families
	labels   []*dto.LabelPair
}

func (s series) with(name, value string) series {
	s.labels = append(slices.Clip(s.labels), &dto.LabelPair{Name: &name, Value: &value})
	return s
}

func (s series) add(name, help string, kind dto.MetricType, m *dto.Metric) {
	f := s.families[name]
	if f == nil {
		f = &dto.MetricFamily{Name: new("topo_" + name), Help: new(help), Type: kind.Enum()}
		s.families[name] = f
	}
	m.Label = s.labels
	f.Metric = append(f.Metric, m)
}

func (s series) gauge(name, help string, value float64) {
	s.add(name, help, dto.MetricType_GAUGE, &dto.Metric{Gauge: &dto.Gauge{Value: &value}})
}

func (s series) counter(name, help string, value float64) {
	s.add(name+"_total", help, dto.MetricType_COUNTER, &dto.Metric{Counter: &dto.Counter{Value: &value}})
}

func (s series) histogram(name, help string, reported *topov1.Histogram) {
	var values metrics.Histogram
	values.Merge(reported)
	h := &dto.Histogram{SampleCount: new(values.Count()), SampleSum: new(reported.GetSum())}
	for _, bound := range metrics.CoarseBounds(reported.GetLow(), reported.GetHigh()) {
		h.Bucket = append(h.Bucket, &dto.Bucket{UpperBound: &bound, CumulativeCount: new(values.AtMost(bound))})
	}
	s.add(name, help, dto.MetricType_HISTOGRAM, &dto.Metric{Histogram: h})
}
