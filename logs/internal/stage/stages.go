package stage

import (
	"maps"
	"slices"
	"strings"
)

// Stages holds a source's settings for parsing and cleaning its records.
type Stages struct {
	Parsing
	Cleaning
}

// HasRules reports whether the source has any rule in `extract` or `clean`.
func (s *Stages) HasRules() bool { return len(s.rules) > 0 }

// HasTime reports whether parsing reads a time from each record's text.
func (s *Stages) HasTime() bool { return s.members[timeRole] != "" }

// NeedsZone reports whether the records' times cannot be read unless each record comes with a zone.
func (s *Stages) NeedsZone() bool { return s.times.zoneless && s.times.zone == nil && s.HasTime() }

// FixedSystem returns the source's `system`, or "" if it has none or needs a variable that is not set here.
func (s *Stages) FixedSystem() string {
	system, err := s.System.Resolve()
	if err != nil {
		return ""
	}
	return system
}

// OnlySystem returns the system of all the source's records, or "" if they can have several.
func (s *Stages) OnlySystem() string {
	if system := s.FixedSystem(); !strings.Contains(system, "{") && !s.openSystem && len(s.setSystems) == 0 {
		return system
	}
	return ""
}

// UnalteredSystem is like OnlySystem, but also returns "" if a rule or a list of systems could change a record's system.
func (s *Stages) UnalteredSystem() string {
	if s.systems != nil || s.HasRules() {
		return ""
	}
	return s.OnlySystem()
}

// DeclaredSystems returns the systems that the settings give by name.
func (s *Stages) DeclaredSystems() []string {
	systems := slices.AppendSeq(slices.Clone(s.setSystems), maps.Keys(s.systems))
	if system := s.System.String(); !strings.Contains(system, "{") { // not a placeholder or a variable
		systems = append(systems, system)
	}
	return systems
}
