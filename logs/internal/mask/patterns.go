package mask

import (
	"slices"
	"strings"
)

// PatternNames lists the kinds of value that are known by their look.
var PatternNames = []string{"phone", "email", "card", "id_card"}

type patternSet struct{ phone, email, card, idCard bool }

func patternsOf(names []string) patternSet {
	has := func(name string) bool { return slices.Contains(names, name) }
	return patternSet{has("phone"), has("email"), has("card"), has("id_card")}
}

// find appends the places in text of the set's patterns.
func (p patternSet) find(spans []span, text string) []span {
	if p.email {
		spans = findEmails(spans, text)
	}
	if !p.phone && !p.card && !p.idCard {
		return spans
	}
	var n number
	for pos := 0; pos < len(text); pos++ {
		if !isDigit(text[pos]) {
			continue
		}
		n.read(text, pos)
		if pos = n.ends[0]; n.digits(n.count) < 8 {
			continue
		}
		if groups, lead := n.phone(); p.phone && groups > 0 {
			spans = append(spans, span{n.start - lead, n.ends[groups-1]})
		}
		if groups := n.card(); p.card && groups > 0 {
			spans = append(spans, span{n.start, n.ends[groups-1]})
		}
		if p.idCard && n.isIDCard() {
			spans = append(spans, span{n.start, n.start + idCardLength})
		}
	}
	return spans
}

func findEmails(spans []span, text string) []span {
	for at := 0; ; at++ {
		n := strings.IndexByte(text[at:], '@')
		if n < 0 {
			return spans
		}
		at += n
		from, to := at, at+1
		for b := byteAt(text, from-1); isAlnum(b) || among(b, "._%+-"); b = byteAt(text, from-1) {
			from--
		}
		// The address ends with the last label, but the first, that begins with two letters.
		for i, topLevel := to, false; isAlnum(byteAt(text, i)) || among(byteAt(text, i), ".-"); i++ {
			if text[i] == '.' {
				topLevel = isLetter(byteAt(text, i+1)) && isLetter(byteAt(text, i+2))
			} else if topLevel && text[i] != '-' {
				to = i + 1
			}
		}
		if from < at && to > at+1 {
			spans = append(spans, span{from, to})
		}
	}
}

// A number is the groups of digits that follow one another at some place, as in "(415) 555-2671". The number that it
// begins with may take fewer of them.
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

// phone returns how many groups make a telephone number, if any, and how many bytes before them belong to it.
func (n *number) phone() (groups, lead int) {
	text, before := n.text[n.start:], byteAt(n.text, n.start-1)
	if before == '+' && text[0] != '0' && !isAlnum(byteAt(n.text, n.start-2)) { // E.164, of any country
		for groups = n.count; n.digits(groups) > 15; {
			groups--
		}
		if n.digits(groups) >= 8 {
			return groups, 1
		}
	}
	mobile := func(at int) bool { return text[at] == '1' && text[at+1] >= '3' } // in China
	switch {
	case n.begins(11) && mobile(0),
		n.begins(13) && strings.HasPrefix(text, "86") && mobile(2),
		n.begins(15) && strings.HasPrefix(text, "0086") && mobile(4):
		return 1, 0
	case n.begins(3, 4, 4) && mobile(0):
		return 3, 0
	case text[0] == '0' && (n.begins(3, 8) || n.begins(4, 7) || n.begins(4, 8)) && n.text[n.ends[0]] == '-': // a landline
		return 2, 0
	case n.begins(3, 3, 4) && text[0] >= '2' && among(text[3], "-.)"): // North America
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
	case n.sizes[0] >= 13 && n.sizes[0] <= 19 && n.luhn(1):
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

// isIDCard reports whether the number is that of a Chinese identity card, by its year and its check character.
func (n *number) isIDCard() bool {
	text := n.text[n.start:]
	if !n.begins(idCardLength) && (!n.begins(idCardLength-1) || !among(byteAt(text, idCardLength-1), "Xx")) {
		return false
	}
	sum := 0
	for i := range idCardLength {
		sum = (sum*2 + min(int(text[i]-'0'), 10)) % 11 // ISO 7064, MOD 11-2
	}
	return sum == 1 && (text[6:8] == "19" || text[6:8] == "20")
}
