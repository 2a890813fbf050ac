package conf

import (
	"regexp"

	"go.yaml.in/yaml/v3"
)

// pasted matches what a word processor or a web page leaves in a value. YAML takes it for a part of the text, so the
// value would look right and match nothing.
var pasted = []diagnosis{
	{regexp.MustCompile(`^[“„‘].+[”“’]$`), "has typographic quotes: replace them with straight ones"},
	{regexp.MustCompile(`[\x{200b}\x{2060}\x{feff}]`), "has an invisible character: remove it"},
}

// checkPasted notes a mistake for each key or value under a node that matches
// pasted. Quoted text is assumed to be deliberate.
func (d *Doc) checkPasted(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && node.Style == 0 {
		for _, p := range pasted {
			if p.sign.MatchString(node.Value) {
				d.value("", node).Failf("%.80q %s, or put the whole in 'quotes'", node.Value, p.hint)
			}
		}
	}
	for _, child := range node.Content {
		d.checkPasted(child)
	}
}
