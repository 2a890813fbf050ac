package tail

import "bytes"

// Java reports whether a line starts a record, in a log whose records may be followed by Java's stack traces. It is a
// value for [Config.StartsRecord].
//
// A line continues the previous record if it is indented, if it starts with "Caused by:", or if it starts with the full
// name of an exception's class. These rules cannot tell a multi-line message from several records. If a log has such
// messages, match the start of a record with a pattern instead.
func Java(line []byte) bool {
	return len(line) > 0 && line[0] != ' ' && line[0] != '\t' &&
		!bytes.HasPrefix(line, []byte("Caused by:")) && !namesThrowable(line)
}

var throwableWords = [][]byte{[]byte("Exception"), []byte("Error"), []byte("Throwable"), []byte("Failure")}

// namesThrowable reports whether line is like "java.io.IOException" or "a.b.Outer$BadError: why".
func namesThrowable(line []byte) bool {
	if line[0] < 'a' || line[0] > 'z' {
		return false
	}
	name, _, _ := bytes.Cut(line, []byte(":"))
	dot := bytes.LastIndexByte(name, '.')
	if dot < 0 || bytes.ContainsFunc(name, notInClassName) {
		return false
	}
	// A logger is often named after its class too, but few such classes end in these words.
	for part := range bytes.SplitSeq(name[dot+1:], []byte("$")) {
		for _, word := range throwableWords {
			if bytes.HasSuffix(part, word) {
				return true
			}
		}
	}
	return false
}

func notInClassName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '$'
}
