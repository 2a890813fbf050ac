//go:build services

package exporter_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/topo/topo/topology"
)

const rules = "../../../deploy/prometheus-rules.yaml"

func TestPromtoolAcceptsTheMetricsAndTheRules(t *testing.T) {
	text := scrape(start(t, topology.MetricsEndpoint{}))
	for _, args := range []string{"check metrics", "check rules --lint-fatal " + rules, "test rules testdata/rules_test.yaml"} {
		cmd := exec.CommandContext(t.Context(), "promtool", strings.Fields(args)...)
		cmd.Stdin = strings.NewReader(text)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, out)
		}
	}

	// The rules' own tests make their series up, and so would not notice a metric that was renamed.
	for _, name := range regexp.MustCompile(`[^:](topo_\w+)`).FindAllSubmatch(must(os.ReadFile(rules)), -1) {
		if !strings.Contains(text, "\n"+string(name[1])+"{") {
			t.Errorf("a rule reads %s, which is not exported", name[1])
		}
	}
}
