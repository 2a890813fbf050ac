package logs

import (
	"github.com/topo/topo/logs/internal/format"
	"github.com/topo/topo/spout/tail"
)

// frameRecords tells the source's input what its format knows of where records begin and end.
func (s *Source) frameRecords() {
	table, isTable := s.parsing.format.(format.Delimited)
	isTable = isTable && !table.FromNginx
	switch in := s.input.(type) {
	case *filesInput:
		if startsRow := in.lines.StartsRecord; isTable {
			in.lines.NewFramer = func() tail.Framer { return table.NewFramer(startsRow) }
		}
		if in.ownStart {
			return
		}
		switch f := s.parsing.format.(type) {
		case *format.Log4j:
			in.lines.StartsRecord = f.StartsRecord()
		case format.JSON:
			in.lines.NewFramer = f.NewFramer
		}
	case *httpInput:
		if isTable {
			in.newFramer = func() tail.Framer { return table.NewFramer(nil) }
		}
	default:
		s.parsing.unframed = isTable
	}
}
