package engine

import (
	"strings"
	"testing"
)

func TestSummaryTreeAndSenderGroup(t *testing.T) {
	for _, tc := range []struct{ senders, merged, group string }{
		{"active:5", "active:5", "active:5"},
		{"active:5 active:3 active:9", "active:3", "active:3"},
		{"active:5 idle:3", "active:5", "active:3"},
		{"idle:5 idle:3", "idle:5", "idle:3"},
		{"quiet:4 idle:3 idle:9", "quiet:4", "quiet:3"},
		{"quiet:4 active:6", "active:4", "active:4"},
		{"active:end idle:3", "idle:3", "active:3"},
		{"active:end active:end", "active:end", "active:end"},
		{"active:none active:7", "active:none", "active:none"},
	} {
		parse := func(text string) watermark {
			state, at, _ := strings.Cut(text, ":")
			return parseWatermark(t, state, at)
		}
		senders := strings.Fields(tc.senders)
		tree, group := newSummaryTree(len(senders)), senderGroup(newSummaryTree(len(senders)))
		var ofGroup watermark
		for i, text := range senders {
			tree.set(i, summarize(parse(text)))
			ofGroup = group.set(i, parse(text))
		}
		if got := tree.root().watermark(); got != parse(tc.merged) || ofGroup != parse(tc.group) {
			t.Errorf("%s: merged to %+v, and as a group to %+v", tc.senders, got, ofGroup)
		}
	}
}
