package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

// A summary says what a run did.
type summary struct {
	Read         uint64 `json:"read"`              // records, or dead letters in a replay
	Stored       uint64 `json:"stored"`            // a record counts once for each sink that stored it
	Dropped      uint64 `json:"dropped,omitempty"` // by a rule, or as a header or a comment
	DeadLettered uint64 `json:"dead_lettered"`
	DeadLetters  string `json:"dead_letters"` // the folder of the dead letters that are not in Kafka

	LostRecords uint64 `json:"lost_records,omitempty"` // gone from Kafka before they were read
	LostBytes   uint64 `json:"lost_bytes,omitempty"`   // gone from files before they were read

	Topic   string `json:"dead_letters_topic,omitempty"`
	InTopic uint64 `json:"dead_letters_in_topic,omitempty"`

	StoredBy       map[string]uint64 `json:"stored_by"`
	DeadLetteredBy map[string]uint64 `json:"dead_lettered_by"`

	listLocal, listTopic string // the commands that list the dead letters

	verb       string
	components []string
	reasons    map[string]string
	refusal    string // why the topic did not take a dead letter
}

// printSummary prints what the topology t, with the given name, has done. replay is the name of the spout that read
// dead letters, or empty for an ordinary run. A replay that has made new dead letters is an error.
func printSummary(cmd *cobra.Command, cfg *logs.Config, t *topology.Topology, name, replay string, format *cmdline.Format) error {
	dir, err := cfg.DataDir()
	if err != nil {
		return err
	}
	s := &summary{
		DeadLetters: filepath.Join(dir, name, "dead-letters"), verb: "read",
		StoredBy: map[string]uint64{}, DeadLetteredBy: map[string]uint64{}, reasons: map[string]string{},
	}
	s.listLocal = fmt.Sprintf("topo dead-letters %s list --data-dir %s", name, shellWord(dir))
	s.listTopic = fmt.Sprintf("%s dead-letters list --config %s", cmd.Root().Name(), shellWord(cmd.Flag("config").Value.String()))
	s.LostRecords, s.LostBytes = counted(t, lostRecords), counted(t, lostBytes)
	if replay != "" {
		s.verb = "replayed"
	}
	for _, task := range t.Status() {
		component := task.GetComponent()
		if d := cfg.DeadLetters; d != nil && component == d.Name() {
			// A record that this bolt fails to write has already been counted at the stage where it first failed.
			s.Topic, s.InTopic = d.Topic(), s.InTopic+task.GetAcked()
			if task.GetDeadLettered() > 0 {
				s.refusal = task.GetLastError()
			}
			continue
		}
		if !slices.Contains(s.components, component) {
			s.components = append(s.components, component)
		}
		if _, err := cfg.Source(component); err == nil || component == replay {
			s.Read += task.GetEmitted()
		}
		if strings.HasSuffix(component, ".clean") || strings.HasSuffix(component, ".parse") {
			s.Dropped += task.GetAcked() - task.GetEmitted()
		}
		if _, err := cfg.Sink(component); err == nil {
			s.Stored += task.GetAcked()
			s.StoredBy[component] += task.GetAcked()
		}
		if n := task.GetDeadLettered(); n > 0 {
			s.DeadLettered += n
			s.DeadLetteredBy[component] += n
			s.reasons[component] = task.GetLastError()
		}
	}
	if err := s.write(format); err != nil || replay == "" || s.DeadLettered == 0 {
		return err
	}
	return fmt.Errorf("not every dead letter succeeded: %d failed again", s.DeadLettered)
}

// The names of the loss counters of the Kafka spout and the files spout.
const lostRecords, lostBytes = "lost_records", "lost_bytes"

// counted returns a counter's sum over all tasks.
func counted(t *topology.Topology, counter string) (sum uint64) {
	for _, task := range t.Status() {
		sum += task.GetCounters()[counter]
	}
	return sum
}

func (s *summary) write(format *cmdline.Format) error {
	if format.IsJSON() {
		return output.JSONLine(os.Stdout, s)
	}
	fmt.Printf("%s %d, stored %d, dead-lettered %d", s.verb, s.Read, s.Stored, s.DeadLettered)
	if s.Dropped > 0 {
		fmt.Printf(", dropped %d", s.Dropped)
	}
	if s.LostRecords > 0 {
		fmt.Printf(", lost %d", s.LostRecords)
	}
	if s.LostBytes > 0 {
		fmt.Printf(", lost %d bytes of files", s.LostBytes)
	}
	fmt.Println()
	for _, component := range s.components {
		if n, isSink := s.StoredBy[component]; isSink && len(s.StoredBy) > 1 {
			fmt.Printf("  %s stored %d\n", component, n)
		}
		if n := s.DeadLetteredBy[component]; n > 0 {
			fmt.Printf("  %s dead-lettered %d; its last error: %s\n", component, n, printable.Line(s.reasons[component]))
		}
	}
	switch {
	case s.DeadLettered == 0:
	case s.InTopic == 0:
		fmt.Printf("The dead letters are in %s\n", printable.Line(s.DeadLetters))
	case s.InTopic >= s.DeadLettered:
		fmt.Printf("The dead letters are in the Kafka topic %s\n", s.Topic)
	default:
		fmt.Printf("The dead letters are in the Kafka topic %s (%d) and in %s (%d)\n",
			s.Topic, s.InTopic, printable.Line(s.DeadLetters), s.DeadLettered-s.InTopic)
	}
	if s.InTopic > 0 {
		fmt.Printf("  to list them: %s\n", printable.Line(s.listTopic))
	}
	if s.DeadLettered > s.InTopic {
		fmt.Printf("  to list them: %s\n", printable.Line(s.listLocal))
	}
	if s.refusal != "" {
		fmt.Printf("  the topic's last refusal: %s\n", printable.Line(s.refusal))
	}
	return nil
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellWord quotes text, if a shell would not take it for one literal word.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
