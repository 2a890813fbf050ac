package topology_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func Example() {
	t := topology.New("words")
	lines := topology.AddSpout(t, "lines", spout.Values("to be", "or not"))
	words := topology.AddBolt(t, "split", lines.Shuffle(),
		bolt.Func(func(c *topology.Context, line string, out topology.Stream[string]) error {
			for word := range strings.FieldsSeq(line) {
				out.Emit(c, word)
			}
			return nil
		}))
	topology.AddBolt(t, "print", words.Global(), bolt.Sink(func(_ *topology.Context, word string) error {
		fmt.Println(word)
		return nil
	}))
	if err := topology.Run(context.Background(), t); err != nil {
		fmt.Println(err)
	}
	// Output:
	// to
	// be
	// or
	// not
}

// adder emits one sum for many inputs. They are acked only when the sum has been processed.
type adder struct {
	sum  int
	held []topology.Held
}

func (a *adder) Execute(c *topology.Context, n int, _ topology.Stream[int]) error {
	a.sum += n
	a.held = append(a.held, c.Hold())
	return nil
}

func (a *adder) Flush(c *topology.Context, out topology.Stream[int]) error {
	out.EmitAnchored(c, a.sum, a.held...)
	for _, h := range a.held {
		h.Done(nil)
	}
	*a = adder{}
	return nil
}

func ExampleContext_Hold() {
	t := topology.New("sum")
	numbers := topology.AddSpout(t, "numbers", spout.Values(1, 2, 3))
	sums := topology.AddBolt(t, "add", numbers.Global(), func(context.Context, topology.Task) (*adder, error) {
		return new(adder), nil
	})
	topology.AddBolt(t, "print", sums.Global(), bolt.Sink(func(_ *topology.Context, sum int) error {
		fmt.Println(sum)
		return nil
	}))
	if err := topology.Run(context.Background(), t); err != nil {
		fmt.Println(err)
	}
	// Output: 6
}

// A value that can never be processed becomes a dead letter, and the others go on.
func ExampleDeadLetters() {
	t := topology.New("numbers")
	texts := topology.AddSpout(t, "texts", spout.Values("1", "two", "3"))
	topology.AddBolt(t, "parse", texts.Shuffle(), bolt.Sink(func(_ *topology.Context, text string) error {
		_, err := strconv.Atoi(text)
		return topology.Permanent(err)
	}))
	topology.AddBolt(t, "report", topology.DeadLetters(t).Global(),
		bolt.Sink(func(_ *topology.Context, l topology.DeadLetter) error {
			var text string
			err := l.Decode(&text)
			fmt.Printf("%s refused %q\n", l.Component, text)
			return err
		}))
	if err := topology.Run(context.Background(), t); err != nil {
		fmt.Println(err)
	}
	// Output: parse refused "two"
}
