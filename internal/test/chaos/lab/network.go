//go:build linux

package lab

import (
	"fmt"
	"os"
	"slices"
	"testing"
)

// The addresses are of the range for benchmarks (RFC 2544), and exist only inside a Network.
const (
	subnet   = "198.18.0."
	routerIP = subnet + "254"
)

// A Network is a router and its machines. It lasts as long as the test. Its methods, and those of its machines that
// return no error, fail the test on one: call them on the test's goroutine.
type Network struct {
	t        testing.TB
	router   namespace
	machines []*Machine
}

// New returns a network with no machines.
func New(t testing.TB) *Network {
	t.Helper()
	if os.Getenv(confinedVar) == "" {
		t.Fatal("call lab.Confine in TestMain")
	}
	n := &Network{t: t}
	n.router = n.newNamespace()
	n.must(n.router.enter(func() error { return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0) }))
	return n
}

// Add joins a new machine to the network. Its processes are killed when the test ends.
func (n *Network) Add(name string) *Machine {
	n.t.Helper()
	number := len(n.machines) + 1
	m := &Machine{Name: name, IP: fmt.Sprint(subnet, number), network: n, ns: n.newNamespace()}
	port := fmt.Sprint("port", number)
	n.must(n.router.ip(
		"link add name "+port+" type veth peer name eth0 netns "+m.ns.path(),
		"address add "+routerIP+" peer "+m.IP+" dev "+port,
		"link set dev "+port+" up"))
	n.must(m.ns.ip(
		"link set dev lo up",
		"address add "+m.IP+" peer "+routerIP+" dev eth0",
		"link set dev eth0 up",
		"route add "+subnet+"0/24 via "+routerIP))
	n.machines = append(n.machines, m)
	n.t.Cleanup(m.Kill)
	return m
}

// Cut drops every packet between m and the others, both ways, until heal is called. Cuts may overlap.
func (n *Network) Cut(m *Machine, others ...*Machine) (heal func()) {
	n.t.Helper()
	rules := func(verb string) (commands []string) {
		for _, other := range others {
			commands = append(commands,
				fmt.Sprintf("rule %s from %s to %s blackhole", verb, m.IP, other.IP),
				fmt.Sprintf("rule %s from %s to %s blackhole", verb, other.IP, m.IP))
		}
		return commands
	}
	n.must(n.router.ip(rules("add")...))
	return func() { n.must(n.router.ip(rules("delete")...)) }
}

// Isolate cuts m from every other machine.
func (n *Network) Isolate(m *Machine) (heal func()) {
	n.t.Helper()
	return n.Cut(m, slices.DeleteFunc(slices.Clone(n.machines), func(other *Machine) bool { return other == m })...)
}

func (n *Network) newNamespace() namespace {
	n.t.Helper()
	ns, err := newNamespace()
	n.must(err)
	n.t.Cleanup(func() { _ = ns.file.Close() })
	return ns
}

func (n *Network) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}
