package sink

// Retention may delete only what its own sink wrote. So a sink stores a claim beside the records of each input: each
// pattern of files, topic and listening address. This file decides which stored claims a sink may change.
//
// Names and inputs are not enough to decide that, since configuration files are copied from each other and may overlap.
// A claim therefore belongs to one configuration file, and only a sink of that file that reads the input now can change
// the claim. Every other claim stays as it is, so in case of doubt records are kept longer.

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/topo/topo/logs/internal/retention"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/topology"
)

// A signature says who made a claim, and for which input. It is stored as JSON. Any part that may come from a variable
// is hashed, since it may be a secret.
type signature struct {
	// Host and File are where the configuration is. On a cluster there is no host, and File names the topology.
	Host   string `json:"host,omitempty"`
	File   string `json:"file"`
	Sink   string `json:"sink"`
	Source string `json:"source"`
	inputID
	// Naming is a hash of the settings that name the sink's tables or indices, and Whole is a hash of the sink's name
	// and all its inputs.
	Naming string `json:"naming"`
	Whole  string `json:"whole"`
}

// An agingOutput is an output that has retention.
type agingOutput interface {
	Lifetime() retention.Ages
	// location returns the sink's store, and its settings for the names of tables or indices.
	location() (store, naming string)
}

// A presentClaim is a claim that the configuration makes now.
type presentClaim struct {
	signature
	ages retention.Ages
}

// An owner is a sink's [retention.Owner].
type owner struct {
	*attribution
	sink *Sink
	// present has the sink's own claims, in the order of its inputs, and then those of the file's other sinks in the store.
	present []presentClaim
	claims  []retention.Claim
}

// deployedAs returns the name of the task's topology on a cluster, or "" if it runs standalone.
func deployedAs(task topology.Task) string {
	if topology.Submitted() {
		return task.Topology()
	}
	return ""
}

// owner returns the sink's owner. Deployed is the result of deployedAs, or "" outside a topology.
func (s *Sink) owner(deployed string) *owner {
	o := &owner{attribution: newAttribution(s), sink: s, present: s.presentClaims(deployed)}
	for _, c := range o.present {
		o.claims = append(o.claims, retention.Claim{Signature: c.encode(), Ages: c.ages})
	}
	for _, other := range s.config.Sinks {
		if other != s && s.sharesStore(other) {
			o.present = append(o.present, other.presentClaims(deployed)...)
		}
	}
	return o
}

func (s *Sink) location() (store, naming string) {
	if out, ok := s.Output.(agingOutput); ok {
		store, naming = out.location()
	}
	return s.Kind + " " + store, naming
}

func (s *Sink) sharesStore(other *Sink) bool {
	own, _ := s.location()
	theirs, _ := other.location()
	return own == theirs
}

func (s *Sink) presentClaims(deployed string) (claims []presentClaim) {
	inputs, whole := s.inputs(), []string{s.Name}
	for _, in := range inputs {
		whole = append(whole, in.Input+in.Group)
	}
	slices.Sort(whole)
	_, naming := s.location()
	sig := signature{Sink: s.Name, Naming: ShortHash(naming), Whole: ShortHash(whole...)}
	sig.Host, _ = os.Hostname() // if that fails, the file's path must do
	switch {
	case deployed != "":
		sig.Host, sig.File = "", "the topology "+deployed
	case s.config.RealPath == "":
		sig.File = "the pipe " + sig.Whole
	default: // links are not resolved, since a deployment may point a link to each new version
		sig.File = strings.ToValidUTF8(Absolute(s.config.Path), "?")
	}
	for _, in := range inputs {
		sig.Source, sig.inputID = in.source.Name, in.inputID
		claims = append(claims, presentClaim{sig, s.agesOf(in.source)})
	}
	return claims
}

// agesOf returns the longest ages among the file's sinks that write the source's records to the same tables or indices
// as this sink.
func (s *Sink) agesOf(source *source.Source) retention.Ages {
	ages := s.Output.(agingOutput).Lifetime()
	_, naming := s.location()
	for _, other := range s.config.Sinks {
		if _, theirs := other.location(); s.sharesStore(other) && theirs == naming && slices.Contains(other.From, source) {
			ages = ages.Longer(other.Output.(agingOutput).Lifetime())
		}
	}
	return ages
}

func (o *owner) Claims() []retention.Claim { return o.claims }

func (o *owner) Review(stored []retention.Claim) []retention.Verdict {
	signatures, makers := make([]signature, len(stored)), make([]int, len(stored))
	for i, c := range stored {
		old := parseSignature(c.Signature)
		signatures[i], makers[i] = old, slices.IndexFunc(o.present, func(now presentClaim) bool {
			return now.Sink == old.Sink && now.Source == old.Source && now.covers(old.inputID) && now.sameFile(old)
		})
	}
	verdicts := make([]retention.Verdict, len(stored))
	for i, old := range signatures {
		v, at := retention.Verdict{Claim: stored[i]}, makers[i]
		if at < 0 {
			at = o.successor(old, makers)
		}
		if at >= 0 {
			now := o.present[at]
			v.Ages = now.ages
			old.Host = now.Host // hosts that share a group would otherwise take turns to rewrite the claim
			if old.encode() != now.encode() {
				v.Signature = now.encode()
			}
		}
		switch {
		case at >= 0 && at < len(o.claims):
			v.Relation, v.Input = retention.Own, at
		case at < 0 && o.mayHaveMade(old):
			v.Relation = retention.Former
		}
		v.SameInput = o.where(func(in sinkInput) bool { return in.Input == old.Input })
		v.Present, v.SameNames = at >= 0, len(o.claims) > 0 && o.present[0].Naming == old.Naming
		verdicts[i] = v
	}
	return verdicts
}

// successor returns the index of the present claim that replaces a stored claim whose sink, source or file has gone, or
// -1. A successor must be new. A present claim that is among the makers has a stored claim of its own, and so existed
// beside the old claim. If it is not clear which source has taken the old source's place, there is no successor.
func (o *owner) successor(old signature, makers []int) int {
	for _, sink := range o.sink.config.Sinks {
		if sink.Name == old.Sink && !o.sink.sharesStore(sink) &&
			slices.ContainsFunc(sink.From, func(s *source.Source) bool { return s.Name == old.Source }) {
			return -1 // the sink may write to this store under another address
		}
	}
	var candidates []int
	for at, now := range o.present {
		if now.covers(old.inputID) && !slices.Contains(makers, at) &&
			(now.Sink == old.Sink || now.Naming == old.Naming) && (now.sameFile(old) || now.movedFrom(old)) {
			candidates = append(candidates, at)
		}
	}
	otherThan := func(source string) func(int) bool {
		return func(at int) bool { return o.present[at].Source != source }
	}
	if same := slices.DeleteFunc(slices.Clone(candidates), otherThan(old.Source)); len(same) > 0 {
		candidates = same
	}
	if len(candidates) == 0 || slices.ContainsFunc(candidates, otherThan(o.present[candidates[0]].Source)) {
		return -1
	}
	if i := slices.IndexFunc(candidates, func(at int) bool { return o.present[at].Sink == old.Sink }); i >= 0 {
		return candidates[i]
	}
	return candidates[0] // all candidates write one source to one place, and so have the same ages
}

// mayHaveMade reports whether a stored claim that has no successor may be an earlier claim of this sink.
func (o *owner) mayHaveMade(old signature) bool {
	return slices.ContainsFunc(o.present[:len(o.claims)], func(now presentClaim) bool {
		return now.sameFile(old) && (now.Sink == old.Sink || now.Naming == old.Naming) ||
			now.Sink == old.Sink && now.covers(old.inputID)
	})
}

// sameFile reports whether two claims belong to one configuration. The members of a Kafka group are one pipeline, on
// whatever hosts they run, whereas the same path of logs on another host is another input.
func (sig signature) sameFile(old signature) bool {
	if sig.Host != "" && sig.Host == old.Host {
		return sig.File == old.File || filepath.IsAbs(sig.File) && SameFile(sig.File, old.File)
	}
	return sig.File == old.File && sig.Group == old.Group && (sig.Group != "" || sig.Host == old.Host)
}

// movedFrom reports whether the same sink was in a file of this host that is no longer there.
func (sig signature) movedFrom(old signature) bool {
	if sig.Host != old.Host || sig.Whole != old.Whole || !filepath.IsAbs(old.File) {
		return false
	}
	_, err := os.Stat(old.File)
	return errors.Is(err, fs.ErrNotExist)
}

func (*owner) Describe(stored string) string {
	sig := parseSignature(stored)
	if sig.Sink == "" {
		return "an unknown sink"
	}
	return fmt.Sprintf("the sink %.60q with the source %.60q in %.300q", sig.Sink, sig.Source,
		strings.TrimPrefix(sig.Host+":"+sig.File, ":"))
}

func (sig signature) encode() string {
	text, _ := json.Marshal(sig) // it holds only strings
	return string(text)
}

// parseSignature returns the zero signature, which matches no sink, if the stored text is damaged.
func parseSignature(stored string) signature {
	var sig signature
	if json.Unmarshal([]byte(stored), &sig) != nil {
		return signature{}
	}
	return sig
}
