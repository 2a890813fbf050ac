package mask

import (
	"slices"
	"strings"
	"time"
)

// PatternNames lists the kinds of value that are recognised by their shape.
var PatternNames = []string{"phone", "email", "card", "id_card"}

type patternSet struct{ phone, email, card, idCard bool }

func patternsOf(names []string) patternSet {
	has := func(name string) bool { return slices.Contains(names, name) }
	return patternSet{has("phone"), has("email"), has("card"), has("id_card")}
}

// find appends the spans of the set's patterns in a layer. field is the name of
// the field that the layer comes from.
func (p patternSet) find(spans []span, l *layer, field string) []span {
	if p.email {
		spans = findEmails(spans, l)
	}
	if !p.phone && !p.card && !p.idCard {
		return spans
	}
	var n number
	for text, pos := l.text, 0; pos < len(text); pos++ {
		if !isDigit(text[pos]) {
			continue
		}
		n.read(text, pos)
		pos = n.ends[0]
		if n.digits(n.count) < 8 {
			continue
		}
		if groups, lead := n.phone(); p.phone && groups > 0 {
			spans = n.appendIfIsolated(spans, span{n.start - lead, n.ends[groups-1]}, field)
		}
		if groups := n.card(); p.card && groups > 0 && !isInSeries(text, span{n.start, n.ends[groups-1]}) {
			spans = n.appendIfIsolated(spans, span{n.start, n.ends[groups-1]}, field)
		}
		if p.idCard && n.isIDCard() {
			spans = n.appendIfIsolated(spans, span{n.start, n.start + idCardLength}, field)
		}
	}
	return spans
}

// appendIfIsolated appends the span of a number, unless the surrounding text
// shows that it is something else, such as an id or a decimal.
func (n *number) appendIfIsolated(spans []span, s span, field string) []span {
	ungrouped := s == span{n.start, n.ends[0]}
	if isInLongerID(n.text, s) || isInLongerNumber(n.text, s, ungrouped) || ungrouped && isLabelledAsID(n.text, s, field) {
		return spans
	}
	return append(spans, s)
}

// A number holds the consecutive groups of digits at one position, as in "(415)
// 555-2671". A telephone or card number may use only the first of the groups.
type number struct {
	text        string
	start       int
	count       int
	sizes, ends [6]int
}

func (n *number) read(text string, pos int) {
	n.text, n.start, n.count = text, pos, 0
	for n.count < len(n.ends) && isDigit(byteAt(text, pos)) {
		from := pos
		for isDigit(byteAt(text, pos)) {
			pos++
		}
		n.sizes[n.count], n.ends[n.count] = pos-from, pos
		n.count++
		switch rest := text[pos:]; {
		case strings.HasPrefix(rest, ") ") || strings.HasPrefix(rest, " ("):
			pos += 2
		case among(byteAt(rest, 0), " -.+()"): // + is a space in a form
			pos++
		}
	}
}

// digits returns the count of digits in the first groups.
func (n *number) digits(groups int) (total int) {
	for _, size := range n.sizes[:groups] {
		total += size
	}
	return total
}

func (n *number) begins(sizes ...int) bool {
	return len(sizes) <= n.count && slices.Equal(n.sizes[:len(sizes)], sizes)
}

// phone returns how many groups make a telephone number, or 0, and how many
// bytes before the first group belong to the number.
func (n *number) phone() (groups, lead int) {
	text, before := n.text[n.start:], byteAt(n.text, n.start-1)
	if before == '+' && text[0] != '0' && !isAlnum(byteAt(n.text, n.start-2)) { // E.164, of any country
		for groups = n.count; n.digits(groups) > 15; {
			groups--
		}
		decimal := groups == 2 && n.text[n.ends[0]] == '.' && prefixLength(text, "1.", "44.", "86.") == 0 // WHOIS writes +1.4155552671
		if n.digits(groups) >= 8 && !decimal {
			return groups, 1
		}
	}
	mobile := func(at int) bool { return text[at] == '1' && text[at+1] >= '3' } // in China
	switch {
	case n.begins(11) && mobile(0),
		n.begins(13) && strings.HasPrefix(text, "86") && mobile(2),
		n.begins(15) && strings.HasPrefix(text, "0086") && mobile(4):
		return 1, 0
	case n.begins(3, 4, 4) && mobile(0) && (text[3] == text[8] || text[3] != '.' && text[8] != '.'):
		return 3, 0
	case text[0] == '0' && byteAt(n.text, n.ends[0]) == '-' && // a landline
		(n.begins(3, 8) && among(text[1], "12") || (n.begins(4, 7) || n.begins(4, 8)) && text[1] >= '3'):
		return 2, 0
	case n.begins(3, 3, 4) && text[0] >= '2' && (among(text[3], "-)") || text[3] == '.' && text[7] == '.'): // North America
		if before == '(' && text[3] == ')' {
			lead = 1
		}
		return 3, lead
	}
	return 0, 0
}

// card returns how many groups make the number of a payment card, if any.
func (n *number) card() int {
	text := n.text[n.start:]
	// No card begins with 1 or 20, as epochs and dates do.
	if issued := "2200" <= text && text < "2721" || '3' <= text[0] && text[0] <= '6'; !issued {
		return 0
	}
	switch {
	case isCardLength(text, n.sizes[0]) && n.luhn(1):
		return 1
	case (n.begins(4, 6, 5) || n.begins(4, 6, 4)) && n.luhn(3):
		return 3
	case n.begins(4, 4, 4, 4, 3) && n.luhn(5):
		return 5
	case n.begins(4, 4, 4, 4) && n.luhn(4):
		return 4
	}
	return 0
}

// isCardLength reports whether the card network that the digits' prefix
// identifies issues numbers of that length.
func isCardLength(digits string, length int) bool {
	switch prefix := ahead(digits, 0, 2); {
	case prefix[0] == '4': // Visa
		return length == 13 || length == 16 || length == 19
	case prefix == "34" || prefix == "37": // American Express
		return length == 15
	case "51" <= prefix && prefix <= "55" || "23" <= prefix && prefix <= "27": // Mastercard
		return length == 16
	}
	return length >= 13 && length <= 19
}

// luhn reports whether the first groups end in the right check digit.
func (n *number) luhn(groups int) bool {
	sum, double := 0, false
	for i := n.ends[groups-1] - 1; i >= n.start; i-- {
		if isDigit(n.text[i]) {
			digit := int(n.text[i] - '0')
			if double {
				digit = digit*2%10 + digit/5
			}
			sum, double = sum+digit, !double
		}
	}
	return sum%10 == 0
}

const idCardLength = 18

var provinces = vocabularyOf(`11 12 13 14 15 21 22 23 31 32 33 34 35 36 37 41 42 43 44 45 46 50 51 52 53 54 61 62 63 64 65
	71 81 82 83`)

// isIDCard reports whether the number is that of a Chinese identity card, by its province, its date of birth and
// its check character.
func (n *number) isIDCard() bool {
	text := n.text[n.start:]
	if !n.begins(idCardLength) && (!n.begins(idCardLength-1) || !among(byteAt(text, idCardLength-1), "Xx")) {
		return false
	}
	sum := 0
	for i := range idCardLength {
		sum = (sum*2 + min(int(text[i]-'0'), 10)) % 11 // ISO 7064, MOD 11-2
	}
	if sum != 1 || !provinces.has(text[:2]) || text[6:8] != "19" && text[6:8] != "20" {
		return false
	}
	_, err := time.Parse("20060102", text[6:14])
	return err == nil
}
