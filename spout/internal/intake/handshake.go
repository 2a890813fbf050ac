package intake

import "strings"

// HandshakeAdvice returns the cause and the remedy to append to the text of a failed TLS handshake, or "" if it knows
// none. It matches the text, because crypto/tls has no types for these errors, and net/http only logs them.
func HandshakeAdvice(failure string) string {
	for _, known := range []struct{ words, advice string }{
		{"offered only unsupported versions", oldTLS},
		{"unsupported SSLv2 handshake", oldTLS},
		{"no cipher suite supported", "the sender has only outdated ciphers: allow it one with ECDHE and AES-GCM, " +
			"which in Java takes version 8 or later"},
		{"does not look like a TLS handshake", "this port takes only TLS: turn that on in the sender, with ssl = true in a Flume agent"},
	} {
		if strings.Contains(failure, known.words) {
			return " (" + known.advice + ")"
		}
	}
	return ""
}

const oldTLS = "the sender's TLS is too old for this port, which by default needs TLS 1.2, and Java 7 offers only TLS 1.0: " +
	"run the sender on Java 8 or later, and do not exclude TLSv1.2 in its settings"
