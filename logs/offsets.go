package logs

import (
	"fmt"

	"github.com/topo/topo/spout/kafka"
)

// Kafka returns the settings of a Kafka source, with its variables expanded and its properties file read. Pass them to
// [kafka.Offsets] to see where the source stands, or to [kafka.SetOffsets] to move it.
func (s *Source) Kafka() (kafka.Config, error) {
	in, ok := s.input.(*kafkaInput)
	if !ok {
		return kafka.Config{}, fmt.Errorf("the source %q does not read Kafka, so it has no offsets", s.name)
	}
	cfg, _, err := in.resolve()
	return cfg, err
}
