package kafkaconf

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/magiconair/properties"
)

// A translation turns a Java client's settings into librdkafka's. Each step takes the keys that it knows out of the
// input. A key that is left at the end is passed on if librdkafka has a property of that name.
type translation struct {
	keys     []string          // in the file's order
	in       map[string]string // the settings that no step has taken yet
	out      map[string]string
	warnings []string
	errs     []error
}

// swallowedSecret detects a secret's line that a stray backslash has joined to another key's value, which messages may
// quote.
var swallowedSecret = regexp.MustCompile(`\.(password|secret|jaas\.config|keystore\.key)\s*[=:]`)

func translate(java *properties.Properties, role Role) (map[string]string, []string, error) {
	t := &translation{keys: java.Keys(), in: java.Map(), out: map[string]string{}}
	for key, value := range t.in {
		t.in[key] = strings.TrimSpace(value) // as Kafka does, passwords too
		if !secretProperty.MatchString(key) && plausibleKey.MatchString(key) && swallowedSecret.MatchString(value) {
			return nil, nil, fmt.Errorf(`%s runs on into a line with a secret: remove the \ at its end`, key)
		}
	}
	t.useJavaNames()
	t.security()
	t.connections()
	if role == Consumer {
		t.consumer()
	} else {
		t.producer()
	}
	t.passOnTheRest()
	return t.out, t.warnings, errors.Join(t.errs...)
}

// take removes a key from the input, and returns its value.
func (t *translation) take(key string) string {
	defer delete(t.in, key)
	return t.in[key]
}

func (t *translation) warnf(format string, args ...any) {
	t.warnings = append(t.warnings, fmt.Sprintf(format, args...))
}

func (t *translation) failf(format string, args ...any) {
	t.errs = append(t.errs, fmt.Errorf(format, args...))
}

// ignore drops the keys, with a warning for each that is set.
func (t *translation) ignore(why string, keys ...string) {
	for _, key := range keys {
		if t.take(key) != "" {
			t.warnf("%s is ignored: %s", key, why)
		}
	}
}

// number passes on an integer under the name to, clamped to librdkafka's range. It returns that value, or 0 if key is
// unset.
func (t *translation) number(key, to string, least, most int64) int64 {
	value := t.take(key)
	if value == "" {
		return 0
	}
	n, err := strconv.ParseInt(value, 10, 64) // librdkafka would read 010 as octal, and 10s as 10
	if err != nil {
		t.failf("%s is not a whole number: give it no unit, and put a comment on a line of its own", key)
		return 0
	}
	within := min(max(n, least), most)
	if within != n {
		t.warnf("%s is taken as %d, not %d: it must be from %d to %d here", key, within, n, least, most)
	}
	t.out[to] = strconv.FormatInt(within, 10)
	return within
}

// plausibleKey matches the keys that messages may quote. If a line has lost its continuation backslash, the next line's
// "key" is a piece of a value, which may be a secret.
var plausibleKey = regexp.MustCompile(`^([a-z_]{1,20}|[a-z]\w{0,40}([.-]\w{1,40}){1,10})$`)

func (t *translation) passOnTheRest() {
	place, stray := "the first line", false
	for _, key := range t.keys {
		value, left := t.in[key]
		known := left && plausibleKey.MatchString(key) && librdkafkaHas(key)
		switch {
		case !left:
		case known:
			if _, translated := t.out[key]; !translated && value != "" {
				t.out[key] = value
			}
		case plausibleKey.MatchString(key) && value != "":
			t.warnf("%s is ignored: librdkafka has no such property", key)
		default:
			if !stray {
				t.warnf(`%s is ignored: it sets nothing that librdkafka has; to continue a line, end it with \`, place)
			}
			stray = true
			continue
		}
		place, stray = "the line after "+key, false
	}
}

// librdkafkaHas reports whether the linked librdkafka has a property, which depends on its version. The probe is
// harmless: its client has no brokers, and the empty value cannot name a file or a plug-in.
func librdkafkaHas(key string) bool {
	if key == "log_level" {
		return true
	}
	err := tryProperty(key, "")
	return err == nil || !strings.Contains(err.Error(), "No such configuration property")
}

// tryProperty returns the error of creating a client that has one property and no brokers.
func tryProperty(key, value string) error {
	client, err := rdkafka.NewAdminClient(&rdkafka.ConfigMap{key: value, "log_level": 0})
	if err == nil {
		client.Close()
	}
	return err
}

// simpleName returns a Java class's name without its package.
func simpleName(class string) string { return class[strings.LastIndexByte(class, '.')+1:] }

// SplitList splits a value of Kafka's list type.
func SplitList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}
