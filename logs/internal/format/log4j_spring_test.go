package format

import (
	"fmt"
	"strings"
	"testing"
)

// A springLine says what one release of Spring Boot can write.
type springLine struct {
	time                 string
	console, name, group bool
}

// These are the patterns of Spring Boot's own configurations, as a user would paste them.
var springPatterns = map[string]springLine{
	"${CONSOLE_LOG_PATTERN:-%clr(%d{${LOG_DATEFORMAT_PATTERN:-yyyy-MM-dd HH:mm:ss.SSS}}){faint} %clr(${LOG_LEVEL_PATTERN:-%5p}) " +
		"%clr(${PID:- }){magenta} %clr(---){faint} %clr([%15.15t]){faint} %clr(%-40.40logger{39}){cyan} %clr(:){faint} " +
		"%m%n${LOG_EXCEPTION_CONVERSION_WORD:-%wEx}}": {time: "2019-02-12 10:33:26.007", console: true},

	"${FILE_LOG_PATTERN:-%d{${LOG_DATEFORMAT_PATTERN:-yyyy-MM-dd'T'HH:mm:ss.SSSXXX}} ${LOG_LEVEL_PATTERN:-%5p} ${PID:- } --- " +
		"${LOGGED_APPLICATION_NAME:-}[%t] ${LOG_CORRELATION_PATTERN:-}%-40.40logger{39} : " +
		"%m%n${LOG_EXCEPTION_CONVERSION_WORD:-%wEx}}": {time: "2019-02-12T10:33:26.007Z", name: true},

	"%d{yyyy-MM-dd'T'HH:mm:ss.SSSXXX} %5p %pid --- %applicationName[%t] %correlationId%-40.40logger{39} : " +
		"%m%n%wEx": {time: "2019-02-12T10:33:26.007+01:00", name: true},

	"${CONSOLE_LOG_PATTERN:-%clr(%d{${LOG_DATEFORMAT_PATTERN:-yyyy-MM-dd'T'HH:mm:ss.SSSXXX}}){faint} " +
		"%clr(${LOG_LEVEL_PATTERN:-%5p}){} %clr(${PID:-}){magenta} %clr(--- %esb(){APPLICATION_NAME}%esb{APPLICATION_GROUP}" +
		"[%15.15t] ${LOG_CORRELATION_PATTERN:-}){faint}%clr(%-40.40logger{39}){cyan} %clr(:){faint} " +
		"%m%n${LOG_EXCEPTION_CONVERSION_WORD:-%wEx}}": {time: "2019-02-12T10:33:26.007-05:00", console: true, name: true, group: true},

	"%clr{%d{${sys:LOG_DATEFORMAT_PATTERN}}}{faint} %clr{${sys:LOG_LEVEL_PATTERN}} %clr{%pid}{magenta} " +
		"%clr{--- %esb{${sys:APPLICATION_NAME:-}}%esb{${sys:APPLICATION_GROUP:-}}[%15.15t] ${sys:LOG_CORRELATION_PATTERN:-}}{faint}" +
		"%clr{%-40.40c{1.}}{cyan} %clr{:}{faint} " +
		"%m%n${sys:LOG_EXCEPTION_CONVERSION_WORD}": {time: "2019-02-12T10:33:26.007Z", console: true, name: true, group: true},
}

func TestSpringBootsPatternsWithEachOptionalPart(t *testing.T) {
	const traceID, spanID = "000000000000000000000000000000a1", "00000000000000b2"
	type piece struct{ written, read string }
	for pattern, line := range springPatterns {
		names, correlations := []piece{{}}, []piece{{}}
		if line.name {
			names = append(names, piece{"[my shop] ", "application=my shop|"})
			correlations = append(correlations,
				piece{"[" + strings.Repeat(" ", 49) + "] ", ""},
				piece{"[" + traceID + "-" + spanID + "] ", "traceId=" + traceID + "|spanId=" + spanID + "|"},
				piece{fmt.Sprintf("[%-32s-%s] ", spanID, spanID), "traceId=" + spanID + "|spanId=" + spanID + "|"},
				piece{"[,,] ", ""})
		}
		if line.group {
			names = append(names, piece{"[shop] [sales] ", "application=shop|application_group=sales|"})
		}
		for _, pattern := range []string{pattern, "spring_boot"} {
			f, err := NewLog4j(pattern)
			if err != nil {
				t.Fatalf("%s: %v", pattern, err)
			}
			for _, thread := range []string{"main", "a [1] of b", "io-8080-exec-10", "3] of a cut one"} {
				if !line.console && thread[0] == '3' {
					continue
				}
				padded := thread
				if line.console {
					padded = fmt.Sprintf("%15s", thread)
				}
				for _, name := range names {
					for _, c := range correlations {
						const logger, message = "o.a.c.c.C.[Tomcat].[localhost].[/]", "[a] [b] c : d"
						expect(t, f,
							fmt.Sprintf("%s  WARN 41 --- %s[%s] %s%-40s : %s", line.time, name.written, padded, c.written, logger, message),
							fmt.Sprintf("time=%s|level=WARN|pid=41|%sthread=%s|%slogger=%s|message=%s",
								line.time, name.read, thread, c.read, logger, message))
					}
				}
			}
		}
	}
}

// FuzzPaddedGroup writes a line as Logback does. Its thread and message must come back as they were.
func FuzzPaddedGroup(f *testing.F) {
	f.Add("Signal Handler", "a (b) c")
	f.Add("a (b) c and a name longer than its group", " d")
	format, _ := NewLog4j("%-30(%p (%t)) %m%n")
	f.Fuzz(func(t *testing.T, thread, message string) {
		printable := !strings.ContainsFunc(thread+message, func(r rune) bool { return r < ' ' || r > '~' })
		if !printable || thread == "" || unpairedCloser(thread+")", '(') != len(thread) {
			return
		}
		expect(t, format, fmt.Sprintf("%-30s %s", "INFO ("+thread+")", message),
			"level=INFO|thread="+thread+"|message="+strings.TrimRight(message, " "))
	})
}
