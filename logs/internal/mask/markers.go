package mask

import (
	"slices"
	"strings"
)

// This file finds the secrets that their place marks, and no name: in URLs, command lines and SQL.

// passwordOptions holds programs, and the short option that gives each a password.
var passwordOptions = map[string]string{
	"mysql": "-p", "mariadb": "-p", "mongo": "-p", "sshpass": "-p", "docker login": "-p", "sqlcmd": "-P", "redis-cli": "-a",
	"ldap": "-w", "curl": "-u",
}

// markersOf returns the markers that follow from the names of a mask's fields.
func markersOf(fields []string) (markers []*name) {
	add := func(text string, read func(*finder, span) int) {
		markers = append(markers, &name{text: text, kind: marker, read: read})
	}
	if len(fields) > 0 {
		add("insert ", (*finder).readInsert)
		add("replace ", (*finder).readInsert)
	}
	if slices.ContainsFunc(fields, func(s string) bool { return s == "token" || s == "authorization" }) {
		add("bearer ", (*finder).readBearer)
	}
	if !slices.ContainsFunc(fields, func(s string) bool { return passwords.has(s) && s != "secret" }) {
		return markers
	}
	add("://", (*finder).readURL)
	add("@tcp(", (*finder).readDSN)
	add("@unix(", (*finder).readDSN)
	for _, oracle := range []string{":thin:", ":oci:", "sqlplus "} {
		add(oracle, (*finder).readOracle)
	}
	add("identified ", (*finder).readIdentified)
	add("set password for ", (*finder).readIdentified)
	for program, option := range passwordOptions {
		add(program, func(f *finder, at span) int { return f.readCommand(at, program, option) })
	}
	return markers
}

// maxAuthority is how far the "@" after a user and a password is looked for.
const maxAuthority = 2048

// authority returns the text from pos up to what cannot be in a URL, or the start of another.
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
		// A long user with no password is an access token, as in https://TOKEN@host.
		user, _, found := strings.Cut(rest[:skip(rest, 0, func(b byte) bool { return !among(b, "/?#;") })], "@")
		if found && len(user) >= 20 && all(user, isNameByte) && looksRandom(user) && hasSuffixFold(f.text[:at.from], "https") {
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
	return f.hideBeforeHost(span{at.to + colon + 1, at.to + end})
}

// readDSN reads user:password@tcp(host), as Go's driver for MySQL has it.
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

// isOption reports whether a name is that of an option of a command line, such as --password or -Dpassword.
func isOption(text string, name span) bool {
	first := skipName(text, name.from, func(b byte) bool { return b == '-' })
	return first > name.from && first <= name.from+2 && (name.from == 0 || among(text[name.from-1], " \t\n\"'[,="))
}

// argument returns the argument of a command line that follows the one which ends at pos. The line may be written as a
// list, such as ['--password', 'x'] or [--password, x].
func (f *finder) argument(pos int) (value span, quoted bool) {
	text, stops := f.text, ""
	if isQuote(byteAt(text, pos)) {
		pos++
	}
	start := pos
	if byteAt(text, pos) == ',' {
		pos, stops = pos+1, ",]"
	}
	pos = skip(text, pos, isBlank)
	nextOption := byteAt(text, pos) == '-' && !looksRandom(text[pos+1:skipName(text, pos+1, isNameByte)])
	if pos == start || nextOption || endsOuterString(text[pos:]) {
		return span{}, false
	}
	if value, _, ok := f.quoted(pos); ok {
		if stops != "" && ahead(text, value.from, 2) == "--" {
			return span{}, false
		}
		return value, true
	}
	if stops == "" && isQuote(text[start-1]) { // a sentence about the option: the flag '--password' is required
		return span{}, false
	}
	return f.shellWord(pos, stops), false
}

// shellWord is like word, but a backslash keeps a space in it.
func (f *finder) shellWord(pos int, stops string) span {
	value := f.word(pos, stops, noMarks)
	for !value.empty() && ahead(f.text, value.to-1, 2) == `\ ` {
		value.to = f.word(value.to+1, stops, noMarks).to
	}
	return value
}

// readArgument hides the argument of an option whose name ends at pos.
func (f *finder) readArgument(pos int) int {
	value, quoted := f.argument(pos)
	if !quoted && sentenceWords.has(f.text[value.from:value.to]) { // --password is required
		return 0
	}
	return f.hide(value, ofName)
}

// maxCommand is how far a program's option is looked for.
const maxCommand = 256

// readCommand finds the password among the arguments of a program whose name begins at a span, as in mysqldump -pX. It
// returns 0, so that the other arguments are searched too.
func (f *finder) readCommand(at span, program, option string) int {
	text := f.text
	pos := skipName(text, at.to, isLetter)
	if byteAt(text, pos) != ' ' {
		return 0
	}
	line := ahead(text, pos, maxCommand)
	line = line[:skip(line, 0, func(b byte) bool { return b != '\n' && b != '|' && b != ';' })]
	n := strings.Index(line, " "+option)
	end := pos + n + 1 + len(option)
	if long := strings.Index(line, " --user "); program == "curl" && long >= 0 {
		n, end = long, pos+long+len(" --user")
	}
	if n < 0 {
		return 0
	}
	// The argument is read in a text of bounded length, since the search does not go on after it.
	f.text = text[:min(len(text), end+maxAuthority)]
	value, _, quoted := f.quoted(end)
	if !quoted {
		value = f.shellWord(end, "")
	}
	if value.empty() && program != "mysql" && program != "mariadb" { // for which a bare -p asks for the password
		value, _ = f.argument(end)
	}
	f.text = text
	if program == "curl" {
		value.from += lengthTo(text[value.from:value.to], ":") + 1
	}
	f.hide(value, ofName)
	return 0
}

// readIdentified reads SQL's IDENTIFIED [WITH plugin] BY 'x', and SET PASSWORD FOR user = 'x'.
func (f *finder) readIdentified(at span) int {
	text, pos := f.text, at.to
	if hasSuffixFold(text[:pos], "for ") {
		pos += lengthTo(ahead(text, pos, maxName), "=") + 1
		pos = skip(text, min(pos, len(text)), isBlank)
	} else {
		if n := prefixLength(text[pos:], "with "); n > 0 {
			pos = skip(text, pos+n+lengthTo(ahead(text, pos+n, maxName), " "), isBlank)
		}
		n := prefixLength(text[pos:], "by password ", "by values ", "by ", "as ")
		if n == 0 || hasPrefixFold(text[pos:], "as ") && pos == at.to {
			return 0
		}
		pos += n
	}
	if value, _, ok := f.quoted(pos); ok {
		return f.hide(value, ofName)
	}
	// Oracle takes a bare word. In a sentence, as in "identified by name", no user comes before it.
	before := text[max(at.from-maxName, 0):at.from]
	if statement := strings.ToUpper(before); strings.Contains(statement, "CREATE USER ") || strings.Contains(statement, "ALTER USER ") {
		return f.hide(f.word(pos, ";", noMarks), ofName)
	}
	return 0
}

// maxColumns is how far the end of an INSERT's list of columns is looked for.
const maxColumns = 8192

// readInsert hides the values of the sensitive columns in each row of an SQL INSERT.
func (f *finder) readInsert(at span) int {
	text := f.text
	open := at.to + lengthTo(ahead(text, at.to, maxName), "(")
	if byteAt(text, open) != '(' {
		return 0
	}
	list := ahead(text, open+1, maxColumns)
	list = list[:skip(list, 0, func(b byte) bool { return b != '(' && b != ')' })]
	pos := skip(text, min(open+len(list)+2, len(text)), isSpace)
	n := prefixLength(text[pos:], "values", "value")
	if n == 0 {
		return 0
	}
	var hidden []bool
	for column := range strings.SplitSeq(list, ",") {
		hidden = append(hidden, f.Covers(strings.Trim(column, " \t\r\n\"`[]\\")))
	}
	if !slices.Contains(hidden, true) {
		return 0
	}
	// Other columns can hold pairs of their own, so the search goes on from the first row. The rows are read only once.
	for pos += n; pos >= f.rowsEnd; pos++ {
		pos = skip(text, pos, isSpace)
		if byteAt(text, pos) != '(' {
			break
		}
		f.rowsEnd = f.readRow(pos, hidden)
		pos = skip(text, f.rowsEnd, isSpace)
		if byteAt(text, pos) != ',' {
			break
		}
	}
	return open + len(list)
}

// readRow reads the row whose bracket opens at pos, and returns the place after it.
func (f *finder) readRow(pos int, hidden []bool) int {
	text := f.text
	for column := 0; pos < len(text) && text[pos] != ')'; column++ {
		start := skip(text, pos+1, isSpace)
		value, end, quoted := f.quoted(start)
		for pos = end; pos < len(text) && !among(text[pos], ",)"); pos++ {
			if text[pos] == '(' {
				pos += structureLength(text[pos:]) - 1
			}
		}
		if !quoted {
			value = span{start, start + len(strings.TrimRight(text[start:pos], " \t\r\n"))}
		}
		word := text[value.from:value.to]
		if column < len(hidden) && hidden[column] && (quoted || !isNoValue(word) && !isFlag(word) && !among(byteAt(word, 0), `:@%\&`)) {
			f.hide(value, ofName)
		}
	}
	return min(pos+1, len(text))
}
