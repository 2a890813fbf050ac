package kafkaconf

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Role says which kind of client a file is read for.
type Role int

// The roles.
const (
	Consumer Role = iota
	Producer
)

const (
	// maxFileSize bounds a properties file and a store. The JDK's whole list of authorities is a twentieth of it.
	maxFileSize = 4 << 20
	// maxKeys bounds a properties file's settings. Java's clients know about a hundred.
	maxKeys = 1000
)

// ReadFile reads the properties file of a Java client, and returns the equivalent librdkafka properties. Where
// librdkafka has several names for a property, the result uses Java's.
//
// Each warning names a key that has no effect, or a different effect than in Java. A setting that cannot be left out
// safely is an error. Warnings and errors never hold a secret, and begin with the file's name.
func ReadFile(path string, role Role) (properties map[string]string, warnings []string, err error) {
	data, err := readBounded(path)
	if err != nil {
		return nil, nil, fmt.Errorf("kafka: read the properties file: %w", err)
	}
	java, err := parseProperties(data)
	if err == nil {
		properties, warnings, err = translate(java, role)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	for i, w := range warnings {
		warnings[i] = path + ": " + w
	}
	return properties, warnings, nil
}

func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB: is it the right file?", path, maxFileSize>>20)
	}
	return data, err
}

var (
	// The parser continues a line only at a bare LF.
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	// A lone backslash at the end of a line is meant to continue the line, even if invisible blanks follow it.
	blanksAfterBackslash = regexp.MustCompile(`([ \t]\\)[ \t]+\n`)
	// The parser treats each half of a surrogate pair as a character. The first alternative skips an escaped backslash.
	surrogatePair = regexp.MustCompile(`\\\\|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})`)
	lineOfError   = regexp.MustCompile(`Line (\d+)`)
)

// parseProperties reads Java's format. Java reads every file as Latin-1, but a file that is valid UTF-8 is read as
// UTF-8.
func parseProperties(data []byte) (*properties.Properties, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	if !utf8.Valid(data) {
		data, _ = charmap.ISO8859_1.NewDecoder().Bytes(data) // every byte is valid Latin-1
	}
	text := string(data)
	if strings.Contains(text, "\x00") {
		return nil, errors.New("this is not a text file: name the client's properties, saved as UTF-8")
	}
	text = blanksAfterBackslash.ReplaceAllString(lineEnds.Replace(text)+"\n", "$1\n")
	text = surrogatePair.ReplaceAllStringFunc(text, joinSurrogates)

	java, err := loader.LoadBytes([]byte(text))
	if err != nil { // its text may quote a secret
		where := "a line"
		if m := lineOfError.FindStringSubmatch(err.Error()); m != nil {
			where = "line " + m[1]
		}
		return nil, fmt.Errorf(`%s has no key, or a \u without four hexadecimal digits: write a backslash as \\`, where)
	}
	if java.Len() > maxKeys {
		return nil, fmt.Errorf("it has more than %d settings: is it the right file?", maxKeys)
	}
	return java, nil
}

func joinSurrogates(escapes string) string {
	if escapes == `\\` {
		return escapes
	}
	high, _ := strconv.ParseInt(escapes[2:6], 16, 32) // the pattern has checked the digits
	low, _ := strconv.ParseInt(escapes[8:], 16, 32)
	return string(utf16.DecodeRune(rune(high), rune(low)))
}
