package logs

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestRecordsAreCountedBySystem(t *testing.T) {
	t.Chdir(t.TempDir())
	log := strings.Repeat(`{"system":"shop"}`+"\n"+`{"system":"mail","level":"DEBUG"}`+"\n", 3)
	for i := range 300 {
		log += fmt.Sprintf(`{"system":"s%d"}`+"\n", i)
	}
	if err := os.WriteFile("x", []byte(log), 0o600); err != nil {
		t.Fatal(err)
	}
	for settings, want := range map[string]string{
		"format: json, tasks: 1": "200 systems: shop 3, mail 3, other 103",
		"format: json, tasks: 1, clean: [drop: {field: level, equals: DEBUG}]": "200 systems: shop 3, mail 0, other 102",
	} {
		source, topo := mustConfig(t, sourceConfig(settings)).Sources[0], newTopology(t.TempDir())
		source.Clean(topo, source.Parse(topo, source.ReadOnce(topo).Shuffle()))
		run(t, topo)
		counts := map[string]uint64{}
		for _, r := range topo.Status() {
			for name, n := range r.GetCounters() {
				if system, ok := strings.CutPrefix(name, "records."); ok {
					counts[system] += n
				}
			}
		}
		got := fmt.Sprintf("%d systems: shop %d, mail %d, other %d", len(counts), counts["shop"], counts["mail"], counts["other"])
		if got != want {
			t.Errorf("%s: got %s, want %s", settings, got, want)
		}
	}
}
