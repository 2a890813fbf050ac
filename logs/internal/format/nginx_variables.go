package format

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

var (
	numberClass  = classOf(digits + ".-")
	addressClass = classOf(wordBytes + ".:-/[]%")

	numbers = regexp.MustCompile(`^(status|(body_)?bytes_sent|request_(length|time)|connection(_requests|_time)?|` +
		`(remote|server)_port|pid|gzip_ratio)$`)
	addresses = regexp.MustCompile(`^(realip_remote|remote|server|proxy_protocol)_addr$`)
	// These variables have one item for each upstream server that was tried.
	upstreams = regexp.MustCompile(`^upstream_(addr|status|[a-z_]+_time|response_length|bytes_\w+)$`)
	// These variables never hold a space.
	words = regexp.MustCompile(`^(host|server_name|hostname|scheme|request_method|request_id|ssl_(protocol|cipher)|` +
		`upstream_cache_status|pipe)$`)
	// The client chooses these values. Only clientTexts can hold spaces.
	clientWords = regexp.MustCompile(`^(request_uri|args|query_string|arg_\w+|host|http_host)$`)
	clientTexts = regexp.MustCompile(`^(http_\w+|proxy_add_x_forwarded_for|cookie_\w+|request|request_body|remote_user|` +
		`content_type|uri)$`)
)

// shapeVariable sets how a variable's part is matched, given the literals
// before and after it.
func shapeVariable(p *part, before, next string) {
	// likeList says that the next literal looks like the separator between two
	// items of a list.
	likeList := strings.HasPrefix(next, ", ") || strings.HasPrefix(next, " : ") || strings.HasPrefix(next, ":")
	switch stamp := slices.IndexFunc(nginxStamps, func(s Stamp) bool { return s.Member == p.name }); {
	case stamp >= 0:
		p.kind, p.scan = shaped, mustTimeShape(nginxStamps[stamp].Layout)
	case numbers.MatchString(p.name):
		p.kind, p.scan = shaped, tokenBefore(numberClass, next)
	case addresses.MatchString(p.name):
		p.kind, p.scan = shaped, tokenBefore(addressClass, next)
	case p.name == "remote_ident" && next == " ":
		p.kind, p.scan = shaped, scanIdent
	case upstreams.MatchString(p.name) && !strings.HasPrefix(p.name, "upstream_http_"):
		p.untrusted = likeList
		if !likeList && (strings.HasPrefix(next, " ") || strings.HasPrefix(next, ",")) {
			p.kind, p.scan = shaped, scanUpstreams
		}
	case words.MatchString(p.name) && strings.HasPrefix(next, " "):
		p.kind, p.scan = shaped, scanWord
	default:
		p.untrusted = clientTexts.MatchString(p.name) || clientWords.MatchString(p.name) && !strings.Contains(next, " ")
		p.quotesEmpty = p.name == "remote_user" && !strings.HasSuffix(before, `"`) // as Apache writes it
	}
}

// markLists marks the unquoted variables that may be lists, such as a header
// with several values.
//
// A client can end a header with a comma, so that the next value looks like the
// list's last item. The line then still matches only if the client also
// controls a later value before the next quote, and adds an item there. A
// variable with such a later value is not marked, so a line that can be split
// in two ways is rejected.
func (f *Nginx) markLists() {
	clientFollows := false
	for i := len(f.parts) - 1; i >= 0; i-- {
		switch p, next := &f.parts[i], f.literalBeside(i, 1); {
		case p.kind == literal && f.escaped && strings.Contains(p.text, `"`):
			clientFollows = false
		case p.kind == open:
			separated := strings.HasPrefix(next, " ") || next == "," || next == ";"
			p.list = separated && !clientWords.MatchString(p.name) && (!p.untrusted || !clientFollows)
			clientFollows = clientFollows || p.untrusted
		}
	}
}

// scanUpstreams takes one value for each server that was tried: "502, 200", or "404 : 200" after a redirect.
func scanUpstreams(s string) int {
	for n := 0; ; {
		n += addressClass.span(s[n:])
		switch {
		case strings.HasPrefix(s[n:], ", "):
			n += 2
		case strings.HasPrefix(s[n:], " : "):
			n += 3
		default:
			return n
		}
	}
}

// scanIdent returns the length of Apache's %l, or -1. A line of another format,
// such as one with a virtual host before the client's address, must not match.
// So the ident must not be an IP address, and exactly one word must stand
// between it and the time.
func scanIdent(s string) int {
	if strings.HasPrefix(s, "- ") {
		return 1
	}
	ident, rest := cutWord(head(s))
	_, rest = cutWord(rest)
	if _, err := netip.ParseAddr(ident); err == nil || ident == "" || !strings.HasPrefix(rest, "[") {
		return -1
	}
	return len(ident)
}

// scanWord returns the length of s up to the next space or line end.
func scanWord(s string) int {
	if n := strings.IndexAny(s, " \n"); n >= 0 {
		return n
	}
	return len(s)
}
