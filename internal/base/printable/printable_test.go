package printable

import "testing"

func TestEscapes(t *testing.T) {
	const s = "用户 é\x1b[2J\r\n\t\x7f\u009b\u202e\xff"
	if got, want := Line(s), `用户 é\x1b[2J\r\n\t\x7f\u009b\u202e\xff`; got != want {
		t.Errorf("Line gives %s, want %s", got, want)
	}
	if got, want := Text("a\n\tb\r"), "a\n\tb\\r"; got != want {
		t.Errorf("Text gives %q, want %q", got, want)
	}
	if got, want := JSON("[\n\"é\x7f\u009b\"]"), "[\n"+`"é\u007f\u009b"]`; got != want {
		t.Errorf("JSON gives %q, want %q", got, want)
	}
}
