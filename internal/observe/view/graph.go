package view

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/topo/topo/internal/base/printable"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Graph is a topology's components and the streams between them.
type Graph struct {
	Name  string      `json:"name"`
	Nodes []GraphNode `json:"nodes"`
	Edges []GraphEdge `json:"edges"`
}

// GraphNode is a spout or a bolt.
type GraphNode struct {
	Name  string `json:"name"`
	Kind  string `json:"kind"`
	Tasks int    `json:"tasks"`
}

// GraphEdge is one input of a bolt. From is empty for the topology's dead letters.
type GraphEdge struct {
	From     string `json:"from"`
	Stream   string `json:"stream"`
	Type     string `json:"type"`
	To       string `json:"to"`
	Grouping string `json:"grouping"`
}

// NewGraph returns the graph that st runs, with the numbers of tasks that it has now.
func NewGraph(st *topov1.TopologyStatus) Graph {
	g := Graph{Name: st.GetName(), Nodes: []GraphNode{}, Edges: []GraphEdge{}}
	types := map[[2]string]string{}
	for _, c := range st.GetGraph().GetComponents() {
		placed := st.GetAssignment().GetTasks()[c.GetName()].GetWorkers()
		node := GraphNode{c.GetName(), "spout", cmp.Or(len(placed), int(c.GetTasks()))}
		for _, s := range c.GetStreams() {
			types[[2]string{c.GetName(), s.GetName()}] = s.GetType()
		}
		for _, in := range c.GetInputs() {
			node.Kind = "bolt"
			grouping := strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(in.GetGrouping().String(), "GROUPING_")), "_", " ")
			from := [2]string{in.GetComponent(), in.GetStream()}
			g.Edges = append(g.Edges, GraphEdge{from[0], from[1], types[from], c.GetName(), grouping})
		}
		g.Nodes = append(g.Nodes, node)
	}
	return g
}

// DOT returns the graph for Graphviz.
func (g Graph) DOT() string {
	const deadLetters = "dead letters" // no component's name has a space
	var b strings.Builder
	fmt.Fprintf(&b, "digraph %s {\n\trankdir=LR;\n\tnode [shape=box];\n", dotText(g.Name))
	for _, n := range g.Nodes {
		style := map[string]string{"spout": ", style=rounded"}[n.Kind]
		fmt.Fprintf(&b, "\t%s [label=%s%s];\n", dotText(n.Name), dotText(n.Name, fmt.Sprintf("× %d", n.Tasks)), style)
	}
	for _, e := range g.Edges {
		label, style := []string{e.Type, e.Grouping}, ""
		switch {
		case e.From == "":
			fmt.Fprintf(&b, "\t%s [shape=plain];\n", dotText(deadLetters))
			label, style = label[1:], ", style=dashed"
		case e.Stream != "default":
			label[0] = e.Stream + ": " + e.Type
		}
		fmt.Fprintf(&b, "\t%s -> %s [label=%s%s];\n", dotText(cmp.Or(e.From, deadLetters)), dotText(e.To), dotText(label...), style)
	}
	return b.String() + "}\n"
}

// dotEscapes protects backslashes and HTML entities, which Graphviz would interpret in a label.
var dotEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

// dotText returns the lines as one quoted string.
func dotText(lines ...string) string {
	escaped := make([]string, len(lines))
	for i, line := range lines {
		escaped[i] = dotEscapes.Replace(printable.Line(line))
	}
	return `"` + strings.Join(escaped, `\n`) + `"`
}
