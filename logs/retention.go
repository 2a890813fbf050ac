package logs

// Retention may delete only what its own sink wrote. So a sink leaves a signature with what it stores, and later asks
// whether a stored signature is its own.
//
// A sink's name is not enough, since configuration files are copied from each other. A random id in the data folder
// would not follow a sink to another host, and two files often share that folder. What sets a pipeline apart is what it
// reads, so a signature holds the sink's name and its inputs, and is recognised after any one ordinary edit: a source or
// a path that is added, removed or renamed, or a renamed sink. Settings of the sink, of parsing and of cleaning play no
// part. If too much changes at once, the sink takes the old data for another's, and keeps it.

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/topology"
)

// A signature is stored as JSON. Its lists are sorted, and what may come from a variable is hashed.
type signature struct {
	Sink    string   `json:"sink"`
	Sources []string `json:"sources"`
	// Inputs has each pattern of files and each listening address, with data_dir, and each topic with its group.
	Inputs  []string `json:"inputs"`
	Brokers []string `json:"brokers,omitempty"`
	// File is the host and the path of the configuration file, with the values of the variables in the inputs. It is
	// empty on a cluster, where each worker has its own copy.
	File string `json:"file,omitempty"`
}

// An owner is a sink as retention knows it.
type owner struct {
	signature signature
	siblings  []string // the names of the file's other sinks
}

// owner expands the variables of the sink's sources. One that is not set here stands for itself.
func (s *Sink) owner() owner {
	o := owner{signature: signature{Sink: s.name}}
	for _, other := range s.config.Sinks {
		if other != s {
			o.siblings = append(o.siblings, other.name)
		}
	}
	var variables []string
	expand := func(t conf.Text) string {
		value := expanded(t)
		if value != t.String() {
			variables = append(variables, value)
		}
		return value
	}
	for _, source := range s.from {
		o.signature.add(source, s.config.dataDir.String(), expand, s.locate)
	}
	for _, list := range []*[]string{&o.signature.Sources, &o.signature.Inputs, &o.signature.Brokers} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	host, hostErr := os.Hostname()
	path, pathErr := filepath.EvalSymlinks(absolute(s.config.path))
	if hostErr == nil && pathErr == nil && !topology.Submitted() {
		o.signature.File = shortHash(append(variables, host, path, absolute("."))...)
	}
	return o
}

func (sig *signature) add(source *Source, dataDir string, expand func(conf.Text) string, locate func(string) string) {
	sig.Sources = append(sig.Sources, source.name)
	addInput := func(parts ...string) { sig.Inputs = append(sig.Inputs, shortHash(parts...)) }
	switch in := source.input.(type) {
	case *filesInput:
		for _, group := range in.groups {
			for _, pattern := range group.paths {
				addInput("files", dataDir, locate(expand(pattern)))
			}
		}
	case *kafkaInput:
		for _, topic := range append(slices.Clip(in.topics), in.pattern) {
			if name := expand(topic); name != "" {
				addInput("kafka", expand(in.group), name)
			}
		}
		for _, list := range in.brokers {
			for _, address := range brokerAddresses(expand(list)) {
				sig.Brokers = append(sig.Brokers, shortHash(address))
			}
		}
	case *httpInput: // many hosts listen on one address, so the system must help to tell them apart
		addInput("http", dataDir, expand(in.addr), expand(source.parsing.system))
	case *flumeInput:
		addInput("flume", dataDir, expand(in.addr), expand(source.parsing.system))
	}
}

// locate returns a pattern of files in a form that does not depend on the working directory. A relative pattern is taken
// from the sink's SQLite file, so that a folder with both can be moved.
func (s *Sink) locate(pattern string) string {
	if out, ok := s.output.(*sqliteOutput); ok && !filepath.IsAbs(pattern) {
		if relative, err := filepath.Rel(filepath.Dir(out.place()), absolute(pattern)); err == nil {
			return relative
		}
	}
	return absolute(pattern)
}

// String returns the signature to store: one line of JSON, in ASCII.
func (o owner) String() string {
	text, _ := json.Marshal(o.signature) // it holds only strings
	return string(text)
}

// signed reports whether a stored signature is this sink's. An empty or damaged one is not.
func (o owner) signed(stored string) bool {
	now, then := o.signature, parseSignature(stored)
	sameFile := now.File != "" && now.File == then.File
	sameBrokers := len(now.Brokers) == 0 || len(then.Brokers) == 0 || overlap(now.Brokers, then.Brokers)
	sameInputs := sameBrokers && slices.Equal(now.Inputs, then.Inputs)
	if now.Sink != then.Sink {
		return sameFile && sameInputs && !slices.Contains(o.siblings, then.Sink)
	}
	return sameInputs || overlap(now.Sources, then.Sources) && (sameFile || sameBrokers && overlap(now.Inputs, then.Inputs))
}

// outdates reports whether a stored signature, which is this sink's, should be replaced by the present one, so that it
// is still recognised after the next edit. Another host is no reason: hosts that run one file would take turns.
func (o owner) outdates(stored string) bool {
	then := parseSignature(stored)
	then.File = o.signature.File
	return owner{signature: then}.String() != o.String()
}

// parseSignature returns the zero signature, which is no sink's, for a damaged one.
func parseSignature(stored string) signature {
	var sig signature
	if json.Unmarshal([]byte(stored), &sig) != nil {
		return signature{}
	}
	return sig
}

// String names the sink in a message.
func (sig signature) String() string {
	return fmt.Sprintf("the sink %.60q with the sources %.200q", sig.Sink, strings.Join(sig.Sources, ", "))
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(s string) bool { return slices.Contains(b, s) })
}

func shortHash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:8])
}

// absolute returns the path as it is if there is no working directory.
func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// expanded returns the text as it is written if one of its variables is not set.
func expanded(t conf.Text) string {
	value, err := conf.Resolve(func(env *conf.Env) (string, error) { return env.Expand(t), nil })
	if err != nil {
		return t.String()
	}
	return value
}
