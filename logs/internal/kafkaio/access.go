package kafkaio

import (
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/topology"
)

// Access is the settings by which a source, a sink or the dead letters reach a Kafka cluster.
type Access struct {
	Brokers    []conf.Text
	properties map[string]conf.Text
	file       conf.Text
}

// ReadAccess reads the keys `brokers`, `properties` and `properties_file`.
func ReadAccess(m *conf.Map) Access {
	a := Access{
		Brokers:    m.Need("brokers").Texts(),
		properties: map[string]conf.Text{},
		file:       m.Get("properties_file").Text(""),
	}
	for name, v := range m.Get("properties").Map().All() {
		a.properties[name] = v.Text("")
	}
	return a
}

// Expand returns the brokers, and the properties that stand in the configuration itself.
func (a *Access) Expand(env *conf.Env) (brokers string, properties map[string]string) {
	properties = map[string]string{}
	for name, value := range a.properties {
		properties[name] = env.Expand(value)
	}
	return strings.Join(env.ExpandAll(a.Brokers), ","), properties
}

// A propertiesReader is the ReadProperties of the Kafka spout or of the bolt.
type propertiesReader = func(path string) (properties map[string]string, warnings []string, err error)

// AddFile adds the properties from the properties_file, if there is one. A property that is set already keeps its
// value. Like a variable, the file is read only on the host that uses it.
func (a *Access) AddFile(properties map[string]string, read propertiesReader) (warnings []string, err error) {
	path, err := a.file.Resolve()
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

// LogWarnings logs the warnings of [Access.AddFile]. Only a component's first task does so.
func LogWarnings(task topology.Task, warnings []string) {
	if task.Index() > 0 {
		return
	}
	for _, warning := range warnings {
		task.Logger().Warn("properties_file: " + warning)
	}
}

// ShareABroker reports whether two lists of brokers have an address in common.
func ShareABroker(a, b string) bool {
	others := BrokerAddresses(b)
	return slices.ContainsFunc(BrokerAddresses(a), func(address string) bool { return slices.Contains(others, address) })
}

// BrokerAddresses returns each broker of a list as host:port, in lower case and without a protocol.
func BrokerAddresses(list string) []string {
	addresses := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
	for i, address := range addresses {
		if strings.Contains(address, "${") { // the case of a variable's name counts
			continue
		}
		if _, rest, ok := strings.Cut(address, "://"); ok {
			address = rest
		}
		if _, _, err := net.SplitHostPort(address); err != nil {
			address += ":9092"
		}
		addresses[i] = strings.ToLower(address)
	}
	return addresses
}
