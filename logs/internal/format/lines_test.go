package format

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestDelimited(t *testing.T) {
	columns := []string{"a", "-", "c"}
	plain, double := Delimited{Separator: "|", Columns: columns}, Delimited{Separator: "||", Columns: columns}
	quoted := Delimited{Separator: ",", Columns: columns, Quoted: true}

	expect(t, plain, "\"1|2|\r\n", `a="1|c=`)
	expect(t, plain, "1|2", "error: has 2 columns and the source has 3")
	expect(t, plain, "1|2|3|4", "error: has 4 columns")
	expect(t, double, "1||||3", "a=1|c=3")
	expect(t, double, "1|||2||3", "error: in column 1 of the record, a value ends or begins with a part of the separator")
	expect(t, Delimited{Separator: " ", Columns: columns, Rest: true}, "1 2 3 4", "a=1|c=3 4")
	expect(t, quoted, `"1,""x""","",3"`, `a=1,"x"|c=3"`)
	expect(t, quoted, `1 , 2, " 3" `, "a=1|c= 3")
	expect(t, quoted, `1,"2,3`, "error: in column 2 of the record, a quoted value is not closed")
	expect(t, quoted, `"1"x,2,3`, "error: text follows its closing quote")
}

// FuzzDelimited checks that values either come back as they were joined, or are refused.
func FuzzDelimited(f *testing.F) {
	f.Add("#CS#", "a#CS", "CS#b", "c")
	f.Add(",", `"a`, "b,\n", "")
	f.Add(",", " a ", "b ", "c d")
	f.Fuzz(func(t *testing.T, separator, a, b, c string) {
		values := []string{a, b, c}
		text := strings.Join(values, separator)
		if separator == "" || !utf8.ValidString(separator) || slices.ContainsFunc(values, func(s string) bool { return !utf8.ValidString(s) }) {
			return
		}
		format, want := Delimited{Separator: separator, Columns: []string{"a", "b", "c"}}, "a="+a+"|b="+b+"|c="+c
		checkMembers(t, Delimited{Separator: separator, Columns: format.Columns, Quoted: true, Rest: true, FromNginx: true}, text)

		written, read := make([]string, len(values)), make([]string, len(values))
		for i, value := range values {
			var cell strings.Builder
			if err := csv.NewWriter(&cell).WriteAll([][]string{{value}}); err != nil {
				t.Fatal(err)
			}
			if written[i] = strings.TrimSuffix(cell.String(), "\n"); written[i] == value { // it is bare
				value = strings.Trim(value, " ")
			}
			read[i] = format.Columns[i] + "=" + value
		}
		expect(t, Delimited{Separator: ",", Columns: format.Columns, Quoted: true},
			strings.Join(written, ",")+"\n", strings.Join(read, "|"))

		format.Separator = "#CS#"
		text = strings.Join(values, format.Separator)
		if got := show(format, text); got != want && !strings.HasPrefix(got, "error: ") && trimLineEnd(text) == text {
			t.Fatalf("%q is read as %q", text, got)
		}
	})
}
