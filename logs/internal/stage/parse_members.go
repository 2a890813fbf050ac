package stage

import (
	"slices"
	"strconv"
	"strings"

	"github.com/topo/topo/logs/internal/format"
	"github.com/topo/topo/logs/internal/jsontext"
	"github.com/topo/topo/logs/internal/record"
)

// lookUp returns the value of the last member of that name, unless it is null. Failing that, a name such as
// "meta.app" is a path into a member that is a JSON object, and any of its dots can be part of a member's name.
func lookUp(members []format.Member, name string) (string, bool) {
	m := findMember(members, name)
	if m == nil && strings.Contains(name, ".") {
		if nested, found := findPath(members, name); found {
			m = &nested
		}
	}
	if m == nil || m.JSON && m.Value == "null" {
		return "", false
	}
	return m.Value, true
}

// findMember returns the last member of that name, or nil.
func findMember(members []format.Member, name string) *format.Member {
	for i := len(members) - 1; i >= 0 && name != ""; i-- {
		if members[i].Name == name {
			return &members[i]
		}
	}
	return nil
}

// findPath follows a path into the members that are JSON.
func findPath(members []format.Member, name string) (format.Member, bool) {
	for i := len(members) - 1; i >= 0; i-- {
		if path, within := pathWithin(members[i].Name, name); within {
			if m, found := findNested(members[i].Value, path); found {
				return m, true
			}
		}
	}
	return format.Member{}, false
}

// pathWithin returns what follows a member's name and a dot in path, if it begins so.
func pathWithin(member, path string) (string, bool) {
	if n := len(member); n < len(path) && path[n] == '.' && path[:n] == member {
		return path[n+1:], true
	}
	return "", false
}

// findNested follows a path into a JSON object or array. An array's elements are named by their numbers, from 0.
func findNested(text, path string) (format.Member, bool) {
	var m jsontext.Member
	reader := jsontext.Read(text, format.MaxDepth)
	for i := 0; reader.Next(&m); i++ {
		if !reader.IsObject() {
			m.Name = strconv.Itoa(i)
		}
		if m.Name == path {
			return m, true
		}
		if rest, within := pathWithin(m.Name, path); within && m.Nests() {
			if inner, found := findNested(m.Value, rest); found {
				return inner, true
			}
		}
	}
	return format.Member{}, false
}

// messageNames are the names under which JSON loggers write the message if not as "message", in order of choice.
var messageNames = []string{
	"msg",                   // zap, slog, logrus, pino, bunyan
	"@m", "RenderedMessage", // Serilog
	"@mt", "MessageTemplate", // Serilog, when it writes no rendered message
	"Message",  // .NET's console logger
	"@message", // hclog
	"short_message",
	"M",     // zap's development settings
	"event", // structlog
	"log",   // Docker
}

// findMessage returns the likeliest member to hold the message of a JSON record that has no "message". It must be a
// string, since ECS has objects called "log" and "event".
func findMessage(members []format.Member) (name, text string) {
	best := len(messageNames)
	for i := len(members) - 1; i >= 0; i-- {
		if m := &members[i]; !m.JSON {
			if rank := slices.Index(messageNames[:best], m.Name); rank >= 0 {
				best, name, text = rank, m.Name, m.Value
			}
		}
	}
	if name == "log" { // Docker keeps the line's end
		text = strings.TrimSuffix(strings.TrimSuffix(text, "\n"), "\r")
	}
	return name, text
}

// missingMembers describes the members that `fields` names and the record lacks, or returns "". It leaves out the time,
// which time_error covers.
func (p *Parser) missingMembers(r *record.Record, members []format.Member) string {
	var missing []string
	for role, name := range p.members {
		supplied := role == systemRole && (p.fallback != "" || r.System != "") || role == keyRole && r.Key != ""
		if !p.named[role] || role == timeRole || supplied {
			continue
		}
		if _, nested := findPath(members, name); !nested && findMember(members, name) == nil {
			missing = append(missing, noSuchMember(name, role))
		}
	}
	return strings.Join(missing, "; ")
}

func noSuchMember(name string, role int) string {
	return "the record has no member " + strconv.Quote(name) + ", which fields." + roleNames[role] + " names"
}

// splitCarriedJSON returns the members of a wrapped record's message, if that is a JSON line which no earlier hop has
// parsed. Any other message stays as it is, since `format: json` is also how a source reads the wrapping itself.
func (p *Parser) splitCarriedJSON(r *record.Record) ([]format.Member, bool) {
	text := strings.TrimSpace(strings.TrimPrefix(r.Message, "\ufeff"))
	if r.Parsed || !strings.HasPrefix(text, "{") {
		return nil, false
	}
	// Older senders did not say whether they had parsed a record. Only a record with a zone is sure to come from a
	// sender that does.
	unsure := r.Zone == ""
	if unsure && len(r.Raw) > 0 && strings.TrimSpace(strings.TrimPrefix(record.View(r.Raw), "\ufeff")) != text {
		return nil, false
	}
	members, err := p.Format.Split(p.scratch[:0], record.ValidText(text))
	if err != nil {
		if _, flagged := r.Field(record.ParseErrorField); !flagged && strings.HasPrefix(text, `{"`) {
			r.SetField(record.ParseErrorField, err.Error())
		}
		return nil, false
	}
	if unsure && len(r.Fields) > 0 && slices.ContainsFunc(members[:min(len(members), 2*int(roleCount))],
		func(m format.Member) bool { return slices.Contains(r.Fields, record.Field(m)) }) {
		return nil, false
	}
	return members, true
}
