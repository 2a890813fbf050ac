package kafkaio

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/topo/topo/spout/kafka"
)

// SharedTopic reports whether two consumers can take the same topic, now or once it exists, and describes that topic
// for a message. A variable that has not been expanded equals only itself.
func SharedTopic(a, b kafka.Config) (string, bool) {
	if a.Pattern != "" && b.Pattern != "" {
		if a.Pattern == b.Pattern {
			return fmt.Sprintf("the topics that match %#q", a.Pattern), true
		}
		name, found := commonMatch(a.Pattern, b.Pattern)
		return fmt.Sprintf("a topic such as %q", name), found
	}
	if a.Pattern != "" {
		a, b = b, a
	}
	pattern, err := regexp.Compile("^(?:" + b.Pattern + ")$")
	for _, topic := range a.Topics {
		// A pattern never takes Kafka's own topics.
		matchable := err == nil && !strings.HasPrefix(topic, "__") && !strings.Contains(topic+b.Pattern, "${")
		if slices.Contains(b.Topics, topic) || matchable && pattern.MatchString(topic) {
			return fmt.Sprintf("the topic %q", topic), true
		}
	}
	return "", false
}

const topicCharacters = "abcdefghijklmnopqrstuvwxyz0123456789.-_ABCDEFGHIJKLMNOPQRSTUVWXYZ"

// commonMatch returns a shortest topic name that both patterns match in full. It runs the two compiled programs side by
// side, breadth first. It assumes that assertions such as \b hold, so it may report an overlap that does not exist, but
// never misses one.
func commonMatch(a, b string) (name string, found bool) {
	var programs [2]*syntax.Prog
	for i, pattern := range []string{a, b} {
		re, err := syntax.Parse(pattern, syntax.Perl)
		if err == nil {
			programs[i], err = syntax.Compile(re.Simplify())
		}
		if err != nil || strings.Contains(pattern, "${") {
			return "", false
		}
	}
	type position struct {
		at    [2]uint32 // the next instruction of each program
		named bool      // a name is never empty
	}
	type path struct {
		position
		name string
	}
	seen := map[position]bool{}
	var queue []path
	var reach func(position, string)
	reach = func(s position, name string) { // follows the instructions that take no character
		if seen[s] {
			return
		}
		seen[s] = true
		for i, program := range programs {
			switch inst := &program.Inst[s.at[i]]; inst.Op {
			case syntax.InstAlt, syntax.InstAltMatch:
				other := s
				other.at[i] = inst.Arg
				reach(other, name)
				fallthrough
			case syntax.InstCapture, syntax.InstEmptyWidth, syntax.InstNop:
				s.at[i] = inst.Out
				reach(s, name)
				return
			}
		}
		queue = append(queue, path{s, name})
	}
	reach(position{at: [2]uint32{uint32(programs[0].Start), uint32(programs[1].Start)}}, "")
	for ; len(queue) > 0; queue = queue[1:] {
		p := queue[0]
		x, y := &programs[0].Inst[p.at[0]], &programs[1].Inst[p.at[1]]
		if x.Op == syntax.InstMatch && y.Op == syntax.InstMatch && p.named {
			return p.name, true
		}
		// Only an instruction that takes a character has runes.
		if i := strings.IndexFunc(topicCharacters, func(c rune) bool { return x.MatchRune(c) && y.MatchRune(c) }); i >= 0 {
			reach(position{[2]uint32{x.Out, y.Out}, true}, p.name+topicCharacters[i:i+1])
		}
	}
	return "", false
}

// ReadsTopic reports whether a consumer with these settings takes the topic.
func ReadsTopic(cfg kafka.Config, topic string) bool {
	_, reads := SharedTopic(kafka.Config{Topics: []string{topic}}, cfg)
	return reads && topic != ""
}
