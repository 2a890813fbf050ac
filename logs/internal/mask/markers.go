package mask

import (
	"slices"
	"strings"
)

// This file finds secrets that have no name but are known by their position, as
// in URLs and connection strings. A marker is the text that shows such a
// position. The markers of command lines and SQL are listed here too.

// markersOf returns the markers that a mask's field names imply. For example,
// "password" implies the password in a URL.
func markersOf(fields []string) (markers []*name) {
	add := func(text string, read func(*finder, span) int) {
		markers = append(markers, &name{text: text, kind: marker, read: read})
	}
	if len(fields) > 0 {
		add("insert ", (*finder).readInsert)
		add("replace ", (*finder).readInsert)
		add(")=(", (*finder).readKeyDetail)
	}
	if slices.Contains(fields, "cookie") {
		add(curlCookies.name, func(f *finder, at span) int { return f.readCommand(at, curlCookies) })
	}
	hasToken := slices.ContainsFunc(fields, func(s string) bool { return s == "token" || s == "authorization" })
	hasPassword := slices.ContainsFunc(fields, func(s string) bool { return passwords.has(s) && s != "secret" })
	if hasToken {
		add("bearer ", (*finder).readBearer)
	}
	if hasToken || hasPassword {
		add("://", (*finder).readURL)
	}
	if !hasPassword {
		return markers
	}
	add("auth=(", (*finder).readLogin)
	add("auth(", (*finder).readLogin)
	add("@tcp(", (*finder).readDSN)
	add("@unix(", (*finder).readDSN)
	for _, oracle := range []string{":thin:", ":oci:", "sqlplus "} {
		add(oracle, (*finder).readOracle)
	}
	add("identified ", (*finder).readIdentified)
	add("set password for ", (*finder).readIdentified)
	for _, p := range programs {
		add(p.name, func(f *finder, at span) int { return f.readCommand(at, p) })
	}
	return markers
}

// maxAuthority is how many bytes are searched for the "@" after a user and a
// password.
const maxAuthority = 2048

// authority returns the text from pos up to a byte that cannot be in a URL, or
// up to the "://" of another URL.
func (f *finder) authority(pos int) string {
	rest := ahead(f.text, pos, maxAuthority)
	for i := f.placeholderLength(rest); i < len(rest); i++ {
		if b := rest[i]; b <= ' ' || b == '"' || b == ':' && ahead(rest, i, 3) == "://" ||
			f.separator != "" && strings.HasPrefix(rest[i:], f.separator) {
			return rest[:i]
		}
	}
	return rest
}

// hideBeforeHost hides a password that an "@" and a host follow.
func (f *finder) hideBeforeHost(password span) int {
	f.layer.hosts = append(f.layer.hosts, password.to)
	return f.hide(password, ofName)
}

// readURL reads scheme://user:password@host. People leave "@", "/" and "#" in such passwords unescaped.
func (f *finder) readURL(at span) int {
	rest := f.authority(at.to)
	colon := strings.IndexAny(rest, ":/?#[;")
	if colon < 0 || rest[colon] != ':' {
		user, _, found := strings.Cut(rest[:skip(rest, 0, func(b byte) bool { return !among(b, "/?#;") })], "@")
		scheme := f.text[skipBack(f.text, at.from, isLetter):at.from]
		if found && (userlessSchemes.has(scheme) || hasPrefixFold(scheme, "http") && (isToken(user) || f.placeholderLength(user) > 0)) {
			return f.hideBeforeHost(span{at.to, at.to + len(user)})
		}
		return 0
	}
	port := skip(rest, colon+1, isDigit)
	end := colon + lengthTo(rest[colon:], "@")
	if end == len(rest) || port > colon+1 && port <= colon+6 && among(rest[port], "/?;,'") {
		return 0
	}
	// What follows an "@" is taken for the host once it has a dot or a port.
	for i, isHost := end+1, false; i < len(rest) && !among(rest[i], "?;,'") && (rest[i] != '/' || !isHost); i++ {
		isHost = isHost || among(rest[i], ".:")
		if rest[i] == '@' {
			end, isHost = i, false
		}
	}
	password := span{at.to + colon + 1, at.to + end}
	f.hideTokenAsUser(span{at.to, at.to + colon}, password)
	return f.hideBeforeHost(password)
}

var (
	// userlessSchemes are the schemes in whose URLs a single word before the "@"
	// is a password or a token.
	userlessSchemes = vocabularyOf("redis rediss nats")
	// dummyPasswords are the passwords that services require when the user name
	// is a token.
	dummyPasswords = vocabularyOf("x-oauth-basic x-oauth-token x api_token")
)

// isToken reports whether the user name in a URL looks machine-generated.
// Digits at the end do not count, since a person's name can be like kim1985.
func isToken(user string) bool {
	name := strings.TrimRight(user, "0123456789")
	return all(user, func(b byte) bool { return isNameByte(b) || among(b, "%+=~") }) &&
		(len(user) >= 20 && (name != user || !strings.Contains(user, ".")) || len(user) >= minDistinct && looksRandom(name))
}

// hideTokenAsUser hides the user of user:password if it is the real secret.
func (f *finder) hideTokenAsUser(user, password span) {
	name := f.text[user.from:user.to]
	if dummyPasswords.has(f.text[password.from:password.to]) && !isPlain(name) || password.empty() && isToken(name) ||
		len(name) >= 20 && looksRandom(name) && isToken(name) {
		f.hide(user, ofName)
	}
}

// readLogin reads a user and a password in quotes, as in auth=('kim', 'x') and BasicAuth("kim", "x").
func (f *finder) readLogin(at span) int {
	text := f.text
	_, end, quoted := f.upTo(at.to + maxName).quoted(at.to)
	if !quoted || byteAt(text, end) != ',' {
		return 0
	}
	password, _, _ := f.quoted(skip(text, end+1, isBlank))
	return f.hide(password, ofName)
}

// readDSN reads user:password@tcp(host), the form that Go's MySQL driver uses.
func (f *finder) readDSN(at span) int {
	start := skipBack(f.text, at.from, func(b byte) bool { return b > ' ' && b != '"' })
	login := f.text[start:at.from]
	if _, rest, found := strings.Cut(login, "://"); found {
		login = rest
	} else if n := pairLength(login, true); n > 0 && strings.Contains(login[n:], ":") && prefixLength(login, "dsn", "url") > 0 {
		login = login[n:]
	}
	_, password, _ := strings.Cut(login, ":")
	return f.hide(span{at.from - len(password), at.from}, ofName)
}

// readOracle reads user/password@host.
func (f *finder) readOracle(at span) int {
	pos := at.to
	if byteAt(f.text, pos) == '-' { // sqlplus -s
		pos = skip(f.text, skipName(f.text, pos, isNameByte), isBlank)
	}
	slash := skipName(f.text, pos, isNameByte)
	if slash == pos || byteAt(f.text, slash) != '/' {
		return 0
	}
	if value, _, ok := f.quoted(slash + 1); ok {
		return f.hide(value, ofName)
	}
	return f.hideBeforeHost(f.word(slash+1, "@", noMarks))
}

func (f *finder) readBearer(at span) int {
	word := f.word(at.to, "", pairMarks)
	if text := f.text[word.from:word.to]; len(text) < minDistinct || isPlain(text) || pairLength(text, false) > 0 && len(text) < 32 {
		return 0
	}
	return f.hide(word, ofName)
}
