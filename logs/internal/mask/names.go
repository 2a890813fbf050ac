package mask

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A name is a sensitive name, or a marker: other text that precedes a secret,
// such as the "://" of a URL.
type name struct {
	text string // in lower case; a sensitive name lacks the joiners between its words
	kind nameKind
	// read hides the secret after a marker at the span, and returns the position
	// at which the search resumes.
	read func(*finder, span) int

	secondBytes uint32 // this name's bits of nameIndex.pairs

	compound   bool // it has several words
	credential bool // it is one of credentials
	password   bool // a person chooses its value, which can hold spaces
	unspaced   bool // a program generates its value, which holds no spaces
}

type nameKind uint8

const (
	fieldName nameKind = iota
	cookieName
	paramName
	headerName // a field that is an HTTP header whose value has spaces
	shortName  // another spelling of "password", which counts only before "="
	marker
)

var (
	// credentials are never part of an ordinary word, so they match even at the
	// end of a word, as in PGPASSWORD or csrftoken.
	credentials = vocabularyOf("password passwd passphrase pwd secret token apikey")
	passwords   = vocabularyOf("password passwd passphrase pwd pass secret 密码 密碼 口令 パスワード 비밀번호 пароль passwort contraseña")
	headers     = vocabularyOf("authorization proxyauthorization cookie setcookie")

	// valueSuffixes holds the words that can follow a sensitive name and still
	// mean its value, as in password_confirmation.
	valueSuffixes = vocabularyOf(`value val values string str text plain plaintext clear cleartext raw data bytes hash hashed
		digest md5 sha1 sha256 enc encrypted encoded base64 b64 hex old new current previous confirm confirmed confirmation
		again repeat verify key access code number num no nr header input`)
	// metadataWords holds the words that end the name of a fact about a secret,
	// as in token_type. Such a value is not hidden.
	metadataWords = vocabularyOf(`id ids uuid name names type types kind class count counts total length len size limit max
		min usage used cost index position offset rate bucket remaining expiry expires expire expired expiration exp at in
		on ttl age lifetime timeout time timestamp date ms seconds secs minutes hours days duration interval validity issued
		issuer created updated changed change modified reset required enabled disabled valid invalid present set status
		state result error errors failed failures attempts retries reason hint policy strength rule rules format algorithm
		encoder method mode scheme scope scopes audience subject owner user username source provider service manager store
		cache version url uri endpoint host path file dir ref arn field param prompt label stdin auth authentication login
		renewer dob`)
)

// A nameIndex finds any of the names in one pass over a text.
type nameIndex struct {
	// pairs is a filter on a name's first two bytes. For each first byte, it has
	// one bit for the low five bits of each possible second byte.
	pairs    [256]uint32
	byFirst  [256][]*name
	empty    bool
	nonASCII bool // some name has a letter outside ASCII that has two cases
}

func newNameIndex(rules Rules) *nameIndex {
	index := &nameIndex{empty: true}
	var fields []string
	for kind, list := range [][]string{fieldName: rules.Fields, cookieName: rules.Cookies, paramName: rules.Params} {
		for _, text := range list {
			n := newName(text, nameKind(kind))
			index.add(n)
			if nameKind(kind) == fieldName {
				fields = append(fields, n.text)
			}
		}
	}
	if slices.ContainsFunc(fields, func(s string) bool { return s == "password" || s == "passwd" || s == "pwd" }) {
		for _, short := range []string{"passwd", "pwd", "pass"} {
			index.add(newName(short, shortName))
		}
	}
	for _, n := range markersOf(fields) {
		index.add(n)
	}
	return index
}

func newName(text string, kind nameKind) *name {
	if kind == fieldName {
		path := strings.Trim(text, ".")
		text = path[strings.LastIndexByte(path, '.')+1:]
	}
	text = lower(text)
	n := &name{text: text, kind: kind}
	if words := strings.NewReplacer("_", "", "-", "", ".", "", " ", "").Replace(text); words != "" {
		n.text, n.compound = words, words != text
	}
	if kind == fieldName && headers.has(n.text) {
		n.kind = headerName
	}
	endsIn := func(word string) bool { return strings.HasSuffix(n.text, word) }
	n.credential = credentials.has(n.text) && (kind == fieldName || kind == shortName)
	n.password = passwords.has(n.text) || endsIn("password") || endsIn("密码")
	n.unspaced = slices.ContainsFunc([]string{"token", "key", "id", "pin", "code", "session", "signature", "jwt", "mail"}, endsIn)
	return n
}

func (x *nameIndex) add(n *name) {
	if n.text == "" {
		return
	}
	next := ^uint32(0)
	if len(n.text) > 1 {
		next = 1 << (n.text[1] & 31)
	}
	if n.kind != marker {
		next |= 1<<('_'&31) | 1<<('-'&31) | 1<<('.'&31) | 1<<(' '&31)
	}
	n.secondBytes = next
	firsts := []byte{n.text[0]}
	if isLower(n.text[0]) {
		firsts = append(firsts, n.text[0]&^0x20)
	}
	for _, first := range firsts {
		x.pairs[first] |= next
		x.byFirst[first] = append(x.byFirst[first], n)
	}
	x.empty = false
	x.nonASCII = x.nonASCII || strings.ContainsFunc(n.text, func(r rune) bool { return r >= utf8.RuneSelf && unicode.IsLower(r) })
}

// next returns the first position from pos on at which a name may begin, or the
// length of the text.
func (x *nameIndex) next(text string, pos int) int {
	for ; pos < len(text)-1; pos++ {
		if x.pairs[text[pos]]&(1<<(text[pos+1]&31)) != 0 {
			return pos
		}
	}
	return min(pos, len(text))
}

// match returns the end of the name if it begins a word at pos, or else 0. The
// name is compared with folded, which is either text or its copy in lower case.
func (n *name) match(text, folded string, pos int) int {
	end := pos
	for i := range len(n.text) {
		if b := byteAt(folded, end); i > 0 && n.kind != marker && (isJoiner(b) || b == ' ' && n.compound) {
			end++
		}
		if fold(byteAt(folded, end)) != n.text[i] {
			return 0
		}
		end++
	}
	property := pos >= 2 && text[pos-2:pos] == "-D" // of Java's command line
	if !n.credential && !property && !isWordEdge(text, pos) {
		return 0
	}
	return end
}

// isWordEdge reports whether a word of a name such as db_password, userPassword, DBPassword or password2 can begin or
// end at pos.
func isWordEdge(text string, pos int) bool {
	before, after := byteAt(text, pos-1), byteAt(text, pos)
	if before >= utf8.RuneSelf || after >= utf8.RuneSelf {
		last, _ := utf8.DecodeLastRuneInString(text[:pos])
		next := firstRune(text[pos:])
		return !unicode.IsLetter(last) || !unicode.IsLower(next) || isUnspaced(last)
	}
	if !isLetter(before) || !isLetter(after) {
		return !isDigit(before) || !isDigit(after)
	}
	return isUpper(after) && (isLower(before) || isLower(byteAt(text, pos+1)))
}

// isPluralAt reports whether an "s" after the name, which ends at pos, makes it a word such as "passwords".
func (n *name) isPluralAt(text string, pos int) bool {
	return (n.kind == fieldName || n.kind == headerName) && fold(byteAt(text, pos)) == 's' && !isNameByte(byteAt(text, pos+1))
}

// A relation says whether a longer identifier means the value of the sensitive
// name within it.
type relation uint8

const (
	unrelated relation = iota
	possible           // unknown words follow, as in password_for_db, but also in the class name TokenService
	same
)

// suffix reads the words that follow the name, which ends at pos. It returns
// their end and the identifier's relation to the name.
func (n *name) suffix(text string, pos int) (int, relation) {
	if !isWordEdge(text, pos) {
		return pos, unrelated
	}
	rel, last := same, ""
	for limit := pos + maxName; pos < limit; {
		from := pos
		if isJoiner(byteAt(text, from)) {
			from++
		}
		if !isAlnum(byteAt(text, from)) {
			break
		}
		pos = from + 1
		for pos < limit && isAlnum(byteAt(text, pos)) && (isDigit(text[pos]) || !isWordEdge(text, pos)) {
			pos++
		}
		word := text[from:pos]
		if letters := strings.TrimRight(word, "0123456789"); letters != "" {
			last = letters
			if !valueSuffixes.has(word) && !valueSuffixes.has(letters) {
				rel = possible
			}
		}
	}
	if rel == possible && (!n.credential || metadataWords.has(last)) {
		return pos, unrelated
	}
	return pos, rel
}

// Covers reports whether a field of that name is secret. Each step of a dotted
// path counts, and names match by word. So nginx's cookie_sid matches the
// cookie sid, arg_token the parameter token, and http_authorization the field
// authorization. Covers is safe for concurrent use.
func (m *Masker) Covers(field string) bool { return m.Hides(field, "") }

// Hides is like Covers, but also considers the field's value. It returns false
// for a flag such as hasPassword=true.
func (m *Masker) Hides(field, value string) bool {
	x, folded := m.names, field
	if x.empty {
		return false
	}
	if x.nonASCII {
		folded = lower(field)
	}
	for pos := x.next(folded, 0); pos < len(field); pos = x.next(folded, pos+1) {
		for _, n := range x.byFirst[folded[pos]] {
			end := n.match(field, folded, pos)
			if end == 0 || n.kind >= shortName || isFlag(value) && end-pos < len(field) {
				continue
			}
			if n.isPluralAt(field, end) && end+1 == len(field) && n.holdsSecrets(value) {
				return true
			}
			step := field[:end+lengthTo(ahead(field, end, 2*maxName), ".")]
			end, rel := n.suffix(step, end)
			if rel != unrelated && !unicode.IsLetter(firstRune(step[end:])) && (byteAt(step, end) != ' ' || !isMetadata(step[end+1:])) {
				return true
			}
		}
	}
	return false
}

// isMetadata reports whether a name ends in one of metadataWords.
func isMetadata(name string) bool {
	_, word := cutLastWord(name)
	return metadataWords.has(word)
}
