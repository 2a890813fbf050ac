package format

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// These patterns match the default output of every release of a framework, so
// they are more lenient than any one release's pattern. A width with no maximum
// removes padding if there is any.
const (
	springBootPattern = "%d{ISO8601} %5p %correlationId${PID:- } --- %applicationName%applicationGroup[%15t] " +
		"%correlationId%-40.40logger : %m%n"
	logbackPattern = "%d{HH:mm:ss.SSS} [%t] %p %1logger -%kvp- %m%n"
)

var defaultPatterns = map[string]string{"spring_boot": springBootPattern, "logback": logbackPattern, "log4j2": logbackPattern}

// setVariables maps each variable that a framework always sets, whatever its
// default is, to a pattern for its values.
var setVariables = map[string]string{
	"PID":                     "%-1pid{}",
	"LOGGED_APPLICATION_NAME": "%applicationName{}",
	"LOG_CORRELATION_PATTERN": "%correlationId{}",
	"HOSTNAME":                "%H{}",
	"hostName":                "%H{}",
	"CONTEXT_NAME":            "%contextName{}",
}

// springDefaults gives Spring Boot's defaults for its variables, which its patterns for Log4j 2 do not spell out.
var springDefaults = map[string]string{
	"CONSOLE_LOG_PATTERN":           springBootPattern,
	"FILE_LOG_PATTERN":              springBootPattern,
	"LOG_DATEFORMAT_PATTERN":        "ISO8601",
	"LOG_LEVEL_PATTERN":             "%5p",
	"LOG_EXCEPTION_CONVERSION_WORD": "%wEx",
}

// variable matches the inside of ${…}: an optional Log4j 2 lookup, a name, and
// an optional default in Logback's or Spring's syntax.
var variable = regexp.MustCompile(`(?s)^(?:(sys|env|ctx|spring|main|map|web|java|k8s|docker|log4j|bundle):)?([^:]*)(:-?(.*))?$`)

// expandVariables replaces each ${NAME} and ${NAME:-default} by a pattern for what the application puts there.
func expandVariables(pattern string) (string, error) {
	const maxVariables = 100
	var out strings.Builder
	for range maxVariables + 1 {
		at := strings.Index(pattern, "${")
		if at < 0 {
			return out.String() + pattern, nil
		}
		length := enclosed(pattern[at+1:])
		if length < 0 {
			return "", fmt.Errorf("the { of %.40q is not closed", pattern[at:])
		}
		before, written, after := strings.TrimSuffix(pattern[:at], "$"), pattern[at:at+1+length], pattern[at+1+length:]
		out.WriteString(before)
		value, err := patternOfVariable(written, out.String(), after)
		if err != nil {
			return "", err
		}
		pattern = value + after // a default may hold variables
	}
	return "", fmt.Errorf("the pattern has more than %d variables", maxVariables)
}

var (
	// endsInOption matches a pattern up to a place within the options of a conversion that wraps no pattern.
	endsInOption     = regexp.MustCompile(`%[-.\d]*([A-Za-z]+)\{[^{}]*$`)
	endsInConversion = regexp.MustCompile(`%[-.\d]*[A-Za-z]*(\{[^{}]*\})*$`)
)

// patternOfVariable returns the pattern for one variable, given the pattern before and after it.
func patternOfVariable(written, before, after string) (string, error) {
	m := variable.FindStringSubmatch(written[2 : len(written)-1])
	lookup, name, hasDefault, fallback := m[1], m[2], m[3] != "", m[4]
	owner := ""
	if option := endsInOption.FindStringSubmatch(before); option != nil {
		owner = conversions[option[1]]
	}
	isOption := owner != "" && owner != wrapper && owner != colour
	touches := strings.HasPrefix(after, "%") || strings.HasPrefix(after, "${") || endsInConversion.MatchString(before)
	switch {
	case owner == bracketsIfSet:
		return name, nil
	case setVariables[name] != "" && !strings.Contains(fallback, "%"):
		return setVariables[name], nil
	case springDefaults[name] != "":
		return cmp.Or(fallback, springDefaults[name]), nil
	case lookup == "ctx":
		return "%X{" + name + "}", nil
	case !hasDefault:
		return "", fmt.Errorf("the application replaces %.60s in its pattern: write its value. If that differs between the records, %s",
			written, anyText)
	case isOption || touches || strings.ContainsAny(fallback, "% $"):
		return fallback, nil
	}
	return "%X{" + name + "}", nil // the application may have set it
}
