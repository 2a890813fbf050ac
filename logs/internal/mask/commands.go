package mask

import (
	"slices"
	"strings"
)

// This file reads command lines, whether they are written for a shell or as a list of arguments.

// A program is a command that takes a password in an option whose name does not
// show it, such as -p.
type program struct {
	name    string // or a prefix of the name, as mysql is of mysqldump
	options []string
	// attached says that the password follows the option with no space. The
	// option alone makes the program prompt for it.
	attached bool
	// afterUser, unless it is empty, separates the user from the password in the
	// option's value.
	afterUser string
}

var programs = []*program{
	{name: "mysql", options: []string{"-p"}, attached: true},
	{name: "mariadb", options: []string{"-p"}, attached: true},
	{name: "mongo", options: []string{"-p"}},
	{name: "cqlsh", options: []string{"-p"}},
	{name: "beeline", options: []string{"-p"}},
	{name: "sshpass", options: []string{"-p"}},
	{name: "login", options: []string{"-p"}}, // of docker, podman, helm, oc and az
	{name: "sqlcmd", options: []string{"-P"}},
	{name: "ipmitool", options: []string{"-P"}},
	{name: "mosquitto_", options: []string{"-P"}}, //nolint:misspell // the broker is so named
	{name: "redis-cli", options: []string{"-a", "--pass"}},
	{name: "valkey-cli", options: []string{"-a", "--pass"}},
	{name: "ldap", options: []string{"-w"}},
	{name: "keytool", options: []string{"-storepass", "-keypass", "-srcstorepass", "-deststorepass"}},
	{name: "curl", options: []string{"-u", "--user", "-U", "--proxy-user"}, afterUser: ":"},
	{name: "smbclient", options: []string{"-U", "--user"}, afterUser: "%"},
}

var curlCookies = &program{name: "curl", options: []string{"-b"}}

// isOption reports whether a name is a command-line option, such as --password
// or -Dpassword.
func isOption(text string, name span) bool {
	first := skipName(text, name.from, func(b byte) bool { return b == '-' })
	return first > name.from && first <= name.from+2 && (name.from == 0 || among(text[name.from-1], " \t\n\"'[,="))
}

// argument returns the command-line argument after the argument that ends at
// pos. The line may be written as a list, such as ['--password', 'x'] or
// [--password, x].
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

// shellWord is like word, but a space that a backslash escapes does not end the
// word.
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

// maxCommand is how many bytes after a program's name are searched for its
// options.
const maxCommand = 512

// readCommand hides the passwords among the arguments of a program whose name
// begins at the span, as in mysqldump -pX and ['mysqldump', '-pX']. It returns
// 0, so that the main search reads the arguments too.
func (f *finder) readCommand(at span, p *program) int {
	f.text = f.layer.text // a list in JSON continues after the string that names the program
	pos := skipName(f.text, at.to, isLetter)
	pos += prefixLength(f.text[pos:], ".exe")
	if !among(byteAt(f.text, pos), " ,'\"") {
		return 0
	}
	f.limitToString(pos, true)
	// The main search will read these bytes again, so only a bounded number of
	// them may be read here.
	f.text = f.text[:min(len(f.text), pos+maxCommand+maxAuthority)]
	text, options := f.text, p.options
	listed := byteAt(text, pos) == ',' || isQuote(byteAt(text, pos)) && byteAt(text, pos+1) == ','
	if isQuote(byteAt(text, pos)) {
		pos++
	}
	if next, _ := wordAfter(text, pos); !listed && byteAt(text, pos) != ' ' || p.name == "login" && isProseWord(next) {
		return 0
	}
	var quote byte // the quote that opened the argument at pos, or 0
	for limit := min(pos+maxCommand, len(text)); pos < limit && len(options) > 0; pos++ {
		switch b, before := text[pos], text[pos-1]; {
		case b == '-' && (quote == 0 && among(before, " \t,") || quote == before):
			i := slices.IndexFunc(options, func(option string) bool { return p.optionEnd(text, pos, option) > 0 })
			if i >= 0 {
				f.readPassword(p, p.optionEnd(text, pos, options[i]), quote, listed)
				options = slices.Delete(slices.Clone(options), i, i+1) // a later -p is another program's
			}
		case b == quote:
			quote = 0
		case quote != 0:
		case isQuote(b) && !isAlnum(before):
			quote = b
		case listed && (b == ']' || b == ')' || b == ':' && isQuote(before)), // the list ends, or is an object's members
			!listed && (b == '|' || b == ';' || b == '&' && before == '&' || b == '\n' && before != '\\'):
			return 0
		}
	}
	return 0
}

// optionEnd returns the end of the option if it stands at pos, or else 0. Only
// a single-letter option can have its value attached, or follow other letters
// as in curl -su.
func (p *program) optionEnd(text string, pos int, option string) int {
	end, short := pos+len(option), len(option) == len("-p")
	if strings.HasPrefix(text[pos:], option) && (short || !isNameByte(byteAt(text, end))) {
		return end
	}
	end = skipName(text, pos+1, isLetter)
	if short && p.afterUser != "" && text[end-1] == option[1] && !isNameByte(byteAt(text, end)) {
		return end
	}
	return 0
}

// readPassword hides the value of a program's option that ends at pos. quote is
// the quote that the option stands in, or 0.
func (f *finder) readPassword(p *program, pos int, quote byte, listed bool) {
	text := f.text
	if byteAt(text, pos) == '=' && text[pos-2] != '-' { // --user=kim
		pos++
	}
	value, _, quoted := f.quoted(pos)
	switch {
	case quote != 0:
		value = span{pos, pos + quotedLength(text[pos:], quote)}
	case !quoted && listed:
		value = f.word(pos, "", pairMarks)
	case !quoted:
		value = f.shellWord(pos, "")
	}
	if value.empty() && !p.attached {
		value, _ = f.argument(pos)
	}
	if p.afterUser != "" {
		user := span{value.from, value.from + lengthTo(text[value.from:value.to], p.afterUser)}
		value.from = user.to + len(p.afterUser)
		if value.from <= value.to {
			f.hideTokenAsUser(user, value)
		}
	}
	f.hide(value, ofName)
}

var commandNames = vocabularyOf(`psql pg_dump pg_dumpall pg_restore pg_basebackup pgbench createdb dropdb mysql mysqldump
	mysqladmin mariadb sqlcmd redis-cli sshpass ssh docker kubectl helm java python python3 node npm npx yarn bundle rails php
	mvn gradle bash sh sudo exec curl restic borg terraform ansible-playbook gunicorn uvicorn flask celery`)

// startsCommand reports whether the text after NAME=value, which ends at pos,
// is a command for which the variable is set. The text counts as a command if
// it begins with a well-known program, or has an option or a path within three
// words.
func startsCommand(text string, name span, pos int) bool {
	if byteAt(text, name.to) != '=' || strings.ContainsFunc(text[name.from:name.to], func(r rune) bool { return 'a' <= r && r <= 'z' }) {
		return false
	}
	for i := 0; i <= 3 && byteAt(text, pos) == ' '; i++ {
		rest := text[pos+1:]
		if i == 0 && commandNames.has(rest[:skipName(rest, 0, isNameByte)]) || prefixLength(rest, "--", "./", "/") > 0 ||
			byteAt(rest, 0) == '-' && isLetter(byteAt(rest, 1)) {
			return true
		}
		pos = skipName(text, pos+1, isNameByte)
	}
	return false
}
