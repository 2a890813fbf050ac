package conf

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// The reader of a document expands a value again at each alias of it, so a few
// lines of nested aliases can stand for gigabytes. These constants limit what
// all the aliases together may add.
const maxAliasedValues, maxAliasedBytes = 50_000, 4 * MaxSize

type size struct{ values, bytes int }

// An aliasCounter adds up what a document's aliases stand for. It visits each node once.
type aliasCounter struct {
	name     string
	anchored map[*yaml.Node]size // the sizes of the anchored nodes that have been fully counted
	added    size
}

// count returns the size of a node with its aliases expanded, or an error at the alias that goes past a limit.
func (c *aliasCounter) count(node *yaml.Node) (size, error) {
	if node.Kind == yaml.AliasNode {
		target, ended := c.anchored[node.Alias]
		if !ended {
			return size{}, fmt.Errorf("%s:%d: the alias *%.80s is inside the value that it stands for", c.name, node.Line, node.Value)
		}
		c.added = size{c.added.values + target.values, c.added.bytes + target.bytes}
		if c.added.values > maxAliasedValues || c.added.bytes > maxAliasedBytes {
			return size{}, fmt.Errorf("%s:%d: with *%.80s, the aliases stand for more than %d values or %d MiB, which is the "+
				"limit: repeat less", c.name, node.Line, node.Value, maxAliasedValues, maxAliasedBytes>>20)
		}
		return target, nil
	}
	total := size{1, len(node.Value)}
	for _, child := range node.Content {
		s, err := c.count(child)
		if err != nil {
			return size{}, err
		}
		total = size{total.values + s.values, total.bytes + s.bytes}
	}
	if node.Anchor != "" {
		c.anchored[node] = total
	}
	return total, nil
}
