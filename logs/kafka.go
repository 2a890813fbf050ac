package logs

import (
	"log/slog"
	"maps"
	"strings"

	"github.com/topo/topo/logs/internal/conf"
)

// kafkaAccess is the settings by which a source, a sink or the dead letters reach a Kafka cluster.
type kafkaAccess struct {
	brokers    []conf.Text
	properties map[string]conf.Text
	file       conf.Text
}

func readKafkaAccess(m *conf.Map) kafkaAccess {
	a := kafkaAccess{
		brokers:    m.Need("brokers").Texts(),
		properties: map[string]conf.Text{},
		file:       m.Get("properties_file").Text(""),
	}
	for name, v := range m.Get("properties").Map().All() {
		a.properties[name] = v.Text("")
	}
	return a
}

// expand returns the brokers, and the properties that stand in the configuration itself.
func (a *kafkaAccess) expand(env *conf.Env) (brokers string, properties map[string]string) {
	properties = map[string]string{}
	for name, value := range a.properties {
		properties[name] = env.Expand(value)
	}
	return strings.Join(env.ExpandAll(a.brokers), ","), properties
}

// A propertiesReader is the ReadProperties of the Kafka spout or of the bolt.
type propertiesReader = func(path string) (properties map[string]string, warnings []string, err error)

// addFile adds the properties of the properties_file, if there is one, beneath those that are set already.
// Like a variable, the file is read only where it is used.
func (a *kafkaAccess) addFile(properties map[string]string, read propertiesReader) (warnings []string, err error) {
	path, err := conf.Resolve(func(env *conf.Env) (string, error) { return env.Expand(a.file), nil })
	if err != nil || path == "" {
		return nil, err
	}
	inFile, warnings, err := read(path)
	if err != nil {
		return nil, a.file.Errorf("%v", err)
	}
	inline := maps.Clone(properties)
	maps.Copy(properties, inFile)
	maps.Copy(properties, inline)
	return warnings, nil
}

func logWarnings(log *slog.Logger, warnings []string) {
	for _, warning := range warnings {
		log.Warn("properties_file: " + warning)
	}
}

// Warnings returns what looks like a slip in the source's rules, and what its properties_file holds that is not used.
// It is [Source.Check] that reports a file which cannot be read.
func (s *Source) Warnings() (warnings []string) {
	if in, ok := s.input.(*kafkaInput); ok {
		_, warnings, _ = in.resolve()
	}
	return append(warnings, s.parsing.warnings...)
}

// Warnings is like [Source.Warnings].
func (s *Sink) Warnings() (warnings []string) {
	if out, ok := s.output.(*kafkaOutput); ok {
		_, warnings, _ = out.resolve()
	}
	return warnings
}
