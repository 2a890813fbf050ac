package view

import (
	"testing"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestDOTKeepsNamesAndTypesAsText(t *testing.T) {
	got := NewGraph(&topov1.TopologyStatus{Name: "graph", Graph: &topov1.Graph{Components: []*topov1.Component{
		{Name: "node", Tasks: 1, Streams: []*topov1.Stream{{Name: "default", Type: `struct { A int "x:\"\N&lt;\"" }` + "\x1b"}}},
		{Name: "1-a.b", Tasks: 2, Inputs: []*topov1.Input{
			{Component: "node", Stream: "default", Grouping: topov1.Grouping_GROUPING_PARTIAL_KEY},
			{Stream: "dead-letters", Grouping: topov1.Grouping_GROUPING_SHUFFLE},
		}},
	}}}).DOT()
	const want = `digraph "graph" {
	rankdir=LR;
	node [shape=box];
	"node" [label="node\n× 1", style=rounded];
	"1-a.b" [label="1-a.b\n× 2"];
	"node" -> "1-a.b" [label="struct { A int \"x:\\\"\\N&amp;lt;\\\"\" }\\x1b\npartial key"];
	"dead letters" [shape=plain];
	"dead letters" -> "1-a.b" [label="shuffle", style=dashed];
}
`
	if got != want {
		t.Errorf("got:\n%s", got)
	}
}
