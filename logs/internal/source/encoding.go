package source

import (
	"fmt"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/record"
)

func readEncoding(m *conf.Map) encoding.Encoding {
	return conf.Convert(m.Get("encoding"), unicode.UTF8, func(name string) (encoding.Encoding, error) {
		enc, err := htmlindex.Get(name)
		if canonical, _ := htmlindex.Name(enc); err != nil || canonical == "replacement" ||
			strings.HasPrefix(canonical, "utf-16") {
			return nil, fmt.Errorf("cannot read the encoding %.80q: use one in which a newline is one byte, such as "+
				"utf-8, gbk, big5, shift_jis or windows-1252", name)
		}
		return enc, nil
	})
}

// textDecoder returns a function, for one goroutine, that converts a record's Raw to UTF-8. The result may share Raw's
// memory.
func textDecoder(enc encoding.Encoding) func([]byte) string {
	if enc == unicode.UTF8 {
		return func(raw []byte) string { return record.ValidText(record.View(raw)) }
	}
	decoder := enc.NewDecoder()
	return func(raw []byte) string {
		text, _ := decoder.Bytes(raw) // it replaces what is invalid, and does not fail
		return string(text)
	}
}
