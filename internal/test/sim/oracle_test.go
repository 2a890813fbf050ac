package sim

import (
	"cmp"
	"slices"
	"time"
)

// This file is the plain calculation. It shares no logic with the engine or with package window.

// lines counts each line of a result.
type lines map[string]int

// calculation is what a scenario must come to.
type calculation struct {
	*scenario
	// inputs has the records that reach each stage.
	inputs map[string][]record
	// results has what each bolt must have in its state, or have written.
	results map[string]lines
}

// calculate works out the results, given the events that components have set aside: as dead letters under their own
// names, and as late values under those of their recorders.
func calculate(s *scenario, setAside map[visit]int) calculation {
	c := calculation{s, map[string][]record{}, map[string]lines{}}
	without := func(component string, records []record) []record {
		return slices.DeleteFunc(slices.Clone(records), func(r record) bool { return setAside[visit{component, r.ID}] > 0 })
	}
	outputs := map[string][]record{}
	for _, src := range s.sources {
		for _, p := range src.partitions {
			outputs[src.name] = append(outputs[src.name], without(src.name, p.records)...)
		}
	}
	for _, st := range s.stages {
		for _, name := range st.inputs {
			overtaken := s.mayBeOvertaken(name, st)
			for _, r := range outputs[name] {
				r.mayBeLate = r.mayBeLate || r.sorted && overtaken
				r.sorted = r.sorted || st.kind == kindSort
				c.inputs[st.name] = append(c.inputs[st.name], r)
			}
		}
		taken := without(st.name, c.inputs[st.name])
		switch st.kind {
		case kindCount, kindHoldCount, kindList, kindSet:
			c.results[st.name] = digestLines(taken)
		case kindSort: // no watermark passes the closing records
			taken = slices.DeleteFunc(taken, func(r record) bool { return r.closing })
		case kindSink:
			c.results[st.name] = idLines(taken)
		case kindCombine:
			c.results[st.name+results] = idLines(taken)
		case kindWindow:
			c.aggregate(st, without(st.name+late, taken))
		case kindJoin:
			c.join(st, without(st.name+late, outputs[st.inputs[0]]), without(st.name+lateRight, outputs[st.inputs[1]]))
		}
		outputs[st.name] = taken
	}
	return c
}

// mayBeOvertaken reports whether an input of a stage can stand idle while another spout moves the stage's event time on.
// What waits for a timer above that input is then late when it comes.
func (s *scenario) mayBeOvertaken(input string, st *stage) bool {
	above := s.sourcesAbove(input)
	return len(above) < len(s.sourcesAbove(st.name)) &&
		slices.ContainsFunc(above, func(src *source) bool { return src.hasIdleSpell })
}

func (s *scenario) sourcesAbove(component string) []*source {
	return slices.DeleteFunc(slices.Clone(s.sources), func(src *source) bool { return !s.feeds(src, component) })
}

func (s *scenario) feeds(src *source, component string) bool {
	st := s.stage(component)
	return component == src.name || st != nil && slices.ContainsFunc(st.inputs, func(in string) bool { return s.feeds(src, in) })
}

func idLines(records []record) lines {
	all := lines{}
	for _, r := range records {
		all[idLine(r.event)]++
	}
	return all
}

func digestLines(records []record) lines {
	byKey := map[string][]int{}
	for _, r := range records {
		byKey[r.Key] = append(byKey[r.Key], r.ID)
	}
	all := lines{}
	for key, ids := range byKey {
		all[digestLine(key, digestOf(ids))]++
	}
	return all
}

// span is one window of one key.
type span struct {
	key        string
	start, end time.Time
}

func (s span) line(value any) string { return windowLine(s.key, s.start, s.end, value) }

func (s span) ids(records []record) (ids []int) {
	for _, r := range records {
		if r.Key == s.key && !r.At.Before(s.start) && r.At.Before(s.end) {
			ids = append(ids, r.ID)
		}
	}
	return ids
}

// spans returns the windows that have any of the records, and that close.
func (st *stage) spans(records []record) (spans []span) {
	records = slices.DeleteFunc(slices.Clone(records), func(r record) bool { return r.closing })
	slices.SortFunc(records, func(a, b record) int { return cmp.Or(cmp.Compare(a.Key, b.Key), a.At.Compare(b.At)) })
	for _, r := range records {
		last := len(spans) - 1
		sameKey := last >= 0 && spans[last].key == r.Key
		switch {
		case st.step > 0:
			first := r.At.Add(-st.size).UnixNano()/int64(st.step)*int64(st.step) + int64(st.step)
			for start := time.Unix(0, first).UTC(); !start.After(r.At); start = start.Add(st.step) {
				if !sameKey || start.After(spans[last].start) {
					spans = append(spans, span{r.Key, start, start.Add(st.size)})
				}
			}
		case sameKey && r.At.Before(spans[last].end):
			spans[last].end = r.At.Add(st.size)
		default:
			spans = append(spans, span{r.Key, r.At, r.At.Add(st.size)})
		}
	}
	return spans
}

func (c calculation) aggregate(st *stage, records []record) {
	all := lines{}
	for _, s := range st.spans(records) {
		all[s.line(digestOf(s.ids(records)))]++
	}
	c.results[st.name+results] = all
}

func (c calculation) join(st *stage, left, right []record) {
	pairs, onlyLeft, onlyRight := lines{}, lines{}, lines{}
	for _, s := range st.spans(slices.Concat(left, right)) {
		lefts, rights := s.ids(left), s.ids(right)
		for _, l := range lefts {
			if len(rights) == 0 {
				onlyLeft[s.line(l)]++
			}
			for _, r := range rights {
				pairs[s.line([2]int{l, r})]++
			}
		}
		for _, r := range rights {
			if len(lefts) == 0 {
				onlyRight[s.line(r)]++
			}
		}
	}
	c.results[st.name+results], c.results[st.name+leftOnly], c.results[st.name+rightOnly] = pairs, onlyLeft, onlyRight
}
