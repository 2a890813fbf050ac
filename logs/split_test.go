package logs

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

type recordStream = topology.Stream[Record]

func saying(r Record, message string) Record {
	r.Message = message
	return r
}

// addSplitter adds a bolt that emits a copy of its input for each part of the message.
func addSplitter(topo *topology.Topology, name, separator string, in recordStream) recordStream {
	return topology.AddBolt(topo, name, in.Shuffle(), bolt.Func(func(c *topology.Context, r Record, out recordStream) error {
		for part := range strings.SplitSeq(r.Message, separator) {
			out.Emit(c, saying(r, part))
		}
		return nil
	}))
}

// A holdingSplitter emits the first part of each message at once, and the others when it is flushed.
type holdingSplitter struct {
	anchors func(held []topology.Held, i int) []topology.Held
	records []Record
	held    []topology.Held
}

func (b *holdingSplitter) Execute(c *topology.Context, r Record, out recordStream) error {
	out.Emit(c, saying(r, r.Message[:1]))
	b.records, b.held = append(b.records, r), append(b.held, c.Hold())
	return nil
}

func (b *holdingSplitter) Flush(c *topology.Context, out recordStream) error {
	for i, r := range b.records {
		for _, part := range strings.Fields(r.Message)[1:] {
			out.EmitAnchored(c, saying(r, part), b.anchors(b.held, i)...)
		}
	}
	for _, held := range b.held {
		held.Done(nil)
	}
	b.records, b.held = nil, nil
	return nil
}

func TestEveryRecordThatABoltEmitsIsStoredOnce(t *testing.T) {
	type wiring = func(topo *topology.Topology, in recordStream) []recordStream
	type twoStreams struct{ First, Second recordStream }
	type envelope struct{ Record Record }

	holding := func(anchors func([]topology.Held, int) []topology.Held) wiring {
		return func(topo *topology.Topology, in recordStream) []recordStream {
			return []recordStream{topology.AddBolt(topo, "s", in.Shuffle(),
				func(context.Context, topology.Task) (*holdingSplitter, error) {
					return &holdingSplitter{anchors: anchors}, nil
				})}
		}
	}
	executing := func(execute func(*topology.Context, Record, recordStream) error) wiring {
		return func(topo *topology.Topology, in recordStream) []recordStream {
			return []recordStream{topology.AddBolt(topo, "s", in.Shuffle(), bolt.Func(execute))}
		}
	}
	onTwoStreams := func(topo *topology.Topology, in recordStream) twoStreams {
		return topology.AddBolt(topo, "s", in.Shuffle(), bolt.Func(func(c *topology.Context, r Record, out twoStreams) error {
			out.First.Emit(c, saying(r, "1"))
			out.Second.Emit(c, saying(r, "2"))
			return nil
		}))
	}
	const place = "0000000000000001-000000000000000"
	const split = "1=a 1~s~0002=b 1~s~0003=b 2=c"
	tries := 0

	for name, c := range map[string]struct {
		wire wiring
		want string
	}{
		"in Execute": {func(topo *topology.Topology, in recordStream) []recordStream {
			return []recordStream{addSplitter(topo, "s", " ", in)}
		}, split},
		"with a failure in between": {executing(func(c *topology.Context, r Record, out recordStream) error {
			for i, part := range strings.Fields(r.Message) {
				if i == 2 && tries == 0 {
					tries++
					return errors.New("once")
				}
				out.Emit(c, saying(r, part))
			}
			return nil
		}), split},
		"on two streams, and again in a later bolt": {func(topo *topology.Topology, in recordStream) []recordStream {
			both := onTwoStreams(topo, in)
			return []recordStream{addSplitter(topo, "t", "1", both.First), both.Second}
		}, "1= 1~s~0002=2 1~t~0002= 2= 2~s~0002=2 2~t~0002="},
		"on a stream that goes elsewhere": {func(topo *topology.Topology, in recordStream) []recordStream {
			return []recordStream{onTwoStreams(topo, in).Second}
		}, "1=2 2=2"},
		"merged with its input": {func(topo *topology.Topology, in recordStream) []recordStream {
			return []recordStream{in, addSplitter(topo, "s", " b ", in)}
		}, "1=a+b+b 1~s~0002=a 1~s~0003=b 2=c 2~s~0002=c"},
		"merged with its input, in another table": {func(topo *topology.Topology, in recordStream) []recordStream {
			return append(executing(func(c *topology.Context, r Record, out recordStream) error {
				r.System = "copies"
				out.Emit(c, r)
				return nil
			})(topo, in), in)
		}, "1=a+b+b 1=a+b+b 2=c 2=c"},
		"anchored to its input": {holding(func(held []topology.Held, i int) []topology.Held { return held[i : i+1] }), split},
		"anchored to all":       {holding(func(held []topology.Held, _ int) []topology.Held { return held }), split},
		"from another type": {func(topo *topology.Topology, in recordStream) []recordStream {
			wrapped := topology.AddBolt(topo, "wrap", in.Shuffle(),
				bolt.Func(func(c *topology.Context, r Record, out topology.Stream[envelope]) error {
					out.Emit(c, envelope{r})
					return nil
				}))
			return []recordStream{topology.AddBolt(topo, "s", wrapped.Shuffle(),
				bolt.Func(func(c *topology.Context, e envelope, out recordStream) error {
					for _, part := range strings.Fields(e.Record.Message) {
						out.Emit(c, saying(e.Record, part))
					}
					return nil
				}))}
		}, split},
		"with the bolt's own ids": {executing(func(c *topology.Context, r Record, out recordStream) error {
			for _, part := range strings.Fields(r.Message) {
				extra := saying(r, part)
				extra.ID += "-" + part
				out.Emit(c, extra)
			}
			out.Emit(c, saying(r, "whole"))
			return nil
		}), "1=whole 1-a=a 1-b=b 2=whole 2-c=c"},
		"with an earlier bolt's ids": {func(topo *topology.Topology, in recordStream) []recordStream {
			named := topology.AddBolt(topo, "name", in.Shuffle(), bolt.Func(func(c *topology.Context, r Record, out recordStream) error {
				r.ID = strings.TrimPrefix(r.ID, place)
				out.Emit(c, r)
				return nil
			}))
			return []recordStream{addSplitter(topo, "s", " ", named)}
		}, split},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			cfg := mustConfig(t, "sources: [{name: in, files: {paths: x}}]\n"+
				"sinks: [{name: out, "+sqliteAt(filepath.Join(dir, "logs.db"))+"}]")
			first, second := Record{ID: place + "1", Message: "a b b"}, Record{ID: place + "2", Message: "c"}
			for _, records := range [][]Record{{first, second}, {second, first}} { // the second run is a replay
				topo := newTopology(dir)
				var inputs []topology.Input[Record]
				for _, stream := range c.wire(topo, topology.AddSpout(topo, "in", spout.Values(records...))) {
					inputs = append(inputs, stream.Shuffle())
				}
				cfg.Sinks[0].Write(topo, topology.Merge(inputs...))
				run(t, topo)
			}
			var rows []string
			for _, r := range query(t, openReader(t, cfg), Query{}) {
				rows = append(rows, fmt.Sprintf("%s=%s", strings.TrimPrefix(r.ID, place), strings.ReplaceAll(r.Message, " ", "+")))
			}
			if !slices.Equal(rows, strings.Fields(c.want)) {
				t.Errorf("the rows are %q, want %s", rows, c.want)
			}
		})
	}
}
