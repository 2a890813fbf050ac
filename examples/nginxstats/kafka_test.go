//go:build services

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/topology"
)

const partitions = 3

// hits is twenty minutes of traffic, out of order by up to five seconds. Three clients each pass one limit for a while.
func hits() (all []hit) {
	random := rand.New(rand.NewPCG(1, 2))
	for s := range 1200 {
		add := func(client, page, agent string) {
			all = append(all, hit{client, page, agent, start.Add(time.Duration(s-random.IntN(6)) * time.Second)})
		}
		add(fmt.Sprint("198.51.100.", random.IntN(40)), fmt.Sprint("/", random.IntN(30)), "Firefox")
		if s > 200 && s < 700 {
			add("192.0.2.1", fmt.Sprint("/item/", s), "Firefox")
		}
		if s > 500 && s < 900 {
			for range 3 {
				add("192.0.2.2", "/price", "curl")
			}
		}
		if s > 800 && s%20 == 0 {
			add("192.0.2.3", "/", fmt.Sprint("Browser ", s))
		}
	}
	return all
}

// suspects applies the default settings to every window in turn.
func suspects(hits []hit) (lines []string) {
	for end := start; end.Before(start.Add(30 * time.Minute)); end = end.Add(time.Minute) {
		byClient := map[string][]hit{}
		for _, h := range hits {
			if h.at.Before(end) && !h.at.Before(end.Add(-5*time.Minute)) {
				byClient[h.client] = append(byClient[h.client], h)
			}
		}
		for client, hits := range byClient {
			pages, agents := map[string]bool{}, map[string]bool{}
			for _, h := range hits {
				pages[h.page], agents[h.agent] = true, true
			}
			if len(hits) > 600 || len(pages) > 200 || len(agents) > 10 {
				lines = append(lines, fmt.Sprint(client, end.UTC(), len(hits), len(pages), len(agents)))
			}
		}
	}
	return slices.Sorted(slices.Values(lines))
}

func send(t *testing.T, topic *testserver.Topic, hits []hit) {
	t.Helper()
	var records []*kgo.Record
	for i, h := range hits { // their timestamps are the present, years after the requests
		records = append(records, &kgo.Record{Partition: int32(i % partitions), Value: []byte(h.record())})
	}
	if err := topic.Send(records...); err != nil {
		t.Fatal(err)
	}
}

// configure returns the shipped file, with the test's own topics and folder.
func configure(t *testing.T, in, out *testserver.Topic, dir string) string {
	t.Helper()
	text, err := os.ReadFile("nginxstats.yaml")
	if err != nil {
		t.Fatal(err)
	}
	own := strings.NewReplacer("nginx.requests", in.Name, "group: nginxstats", "group: "+in.Name, "nginx.crawlers", out.Name)
	path := filepath.Join(dir, "nginxstats.yaml")
	if err := os.WriteFile(path, fmt.Appendf(nil, "%sdata_dir: %q\n", own.Replace(string(text)), dir), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// receive reads a topic up to the marks that it sends to its end, and returns each suspect's line by its id.
func receive(t *testing.T, topic *testserver.Topic) map[string]string {
	t.Helper()
	if err := topic.Send(&kgo.Record{Key: []byte("end")}); err != nil {
		t.Fatal(err)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(testserver.KafkaAddr), kgo.ConsumeTopics(topic.Name))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), testserver.Patience)
	defer cancel()
	lines := map[string]string{}
	for ctx.Err() == nil {
		for _, r := range client.PollFetches(ctx).Records() {
			if string(r.Key) == "end" {
				return lines
			}
			var got struct {
				ID, Message string
				Time        time.Time
				Fields      struct{ Requests, Pages, Agents int }
			}
			if err := json.Unmarshal(r.Value, &got); err != nil || !strings.HasSuffix(got.Message, masked) {
				t.Fatalf("got %s and the error %v, want a masked request", r.Value, err)
			}
			if _, twice := lines[got.ID]; twice {
				t.Errorf("no run failed, and %s was written twice", r.Value)
			}
			lines[got.ID] = fmt.Sprint(string(r.Key), got.Time, got.Fields.Requests, got.Fields.Pages, got.Fields.Agents)
		}
	}
	t.Fatalf("read %d records, and not the end of the topic", len(lines))
	return nil
}

func TestSuspectsGoBackToKafkaAcrossAStopAndARescale(t *testing.T) {
	t.Setenv("KAFKA", testserver.KafkaAddr)
	in, out, dir := testserver.NewTopic(t, partitions), testserver.NewTopic(t, 1), t.TempDir()
	config, all := configure(t, in, out, dir), hits()
	run := func(ctx context.Context, args ...string) error {
		topo, err := build(parseFlags(append(args, "--config", config, "--idle", "1h")))
		if err != nil {
			return err
		}
		return topology.Run(ctx, topo)
	}

	// Neither of these may move event time to the present, which would make all the rest late.
	undated := strings.ReplaceAll(hit{"203.0.113.9", "/", "Firefox", start}.record(), "1999", "never")
	if err := in.Send(kgo.StringRecord("too#CS#few"), kgo.StringRecord(undated)); err != nil {
		t.Fatal(err)
	}
	first := len(all) / 2
	send(t, in, all[:first])
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	result := make(chan error, 1)
	go func() { result <- run(ctx) }()
	poll.Limit(testserver.Patience).UntilNil(t, func() error {
		offsets, err := in.Committed()
		if err == nil && offsets[0]+offsets[1]+offsets[2] != int64(first+2) {
			err = fmt.Errorf("the offsets are %v, and %d records were sent", offsets, first+2)
		}
		return err
	})
	stop()
	if err := <-result; err != nil {
		t.Fatal(err)
	}

	send(t, in, all[first:])
	if err := run(t.Context(), "--once", "--tasks", "5"); err != nil {
		t.Fatal(err)
	}
	got, want := slices.Sorted(maps.Values(receive(t, out))), suspects(all)
	if !slices.Equal(got, want) {
		t.Errorf("got the suspects\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	var failedIn []string
	for letter, err := range topology.ReadDeadLetters(filepath.Join(dir, "nginxstats")) {
		failedIn = append(failedIn, letter.Component)
		if err != nil {
			t.Error(err)
		}
	}
	slices.Sort(failedIn)
	if !slices.Equal(failedIn, []string{"nginx.parse", "requests"}) {
		t.Errorf("got dead letters from %q, want one from the parser and one for the undated request", failedIn)
	}
	for _, client := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.3"} {
		if !strings.Contains(strings.Join(got, " "), client) {
			t.Errorf("%s is never suspected", client)
		}
	}
}
