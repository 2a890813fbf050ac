package format

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// show returns what a format makes of text: name=value|…, or the error.
func show(f Format, text string) string {
	members, err := f.Split(nil, text)
	if err != nil {
		return "error: " + err.Error()
	}
	var pairs []string
	for _, m := range members {
		pairs = append(pairs, m.Name+"="+m.Value)
	}
	return strings.Join(pairs, "|")
}

// expect checks what show returns. For an error, want is "error: " and any part of it.
func expect(t *testing.T, f Format, text, want string) {
	t.Helper()
	got := show(f, text)
	cause, fails := strings.CutPrefix(want, "error: ")
	if got != want && (!fails || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, cause)) {
		t.Errorf("%.200q\n got %.300q\nwant %.300q", text, got, want)
	}
}

const (
	stamp = "2019-02-12 10:33:26,007"
	trace = "java.io.IOException: gone [x] - y\n\tat a.B.c(B.java:3)\nCaused by: z\n\t... 4 more"
)

var log4jCases = []struct{ pattern, text, want string }{
	{"%d [%c]-[%p] %m%n", "2019-02-12 10:33:26 [com.example.LoginController]-[INFO] 用户登陆入参：userId = 10",
		"time=2019-02-12 10:33:26|logger=com.example.LoginController|level=INFO|message=用户登陆入参：userId = 10"},
	{"%d %-5p [%t] %c: %m%n", stamp + " WARN  [IPC handler [3] on 80] a.B: x: y\n" + trace + "\r\n",
		"time=" + stamp + "|level=WARN|thread=IPC handler [3] on 80|logger=a.B|message=x: y\n" + trace},
	{"%d [%t] %-5p %c - %m%n", stamp + " [pool [3] of 4] ERROR a.B - ", "time=" + stamp + "|thread=pool [3] of 4|level=ERROR|logger=a.B|message="},
	{"%d{ISO8601} - %-5p [%t:%C{1}@%L] - %m%n", stamp + " - INFO  [Peer[id=1]/0:0:2181:Vote$Box@774] - a - b",
		"time=" + stamp + "|level=INFO|thread=Peer[id=1]/0:0:2181|class=Vote$Box|line=774|message=a - b"},
	{"%d{ISO8601} %t %c - %m", "2019-02-12T10:33:26,007 Signal Dispatcher a.B - hi",
		"time=2019-02-12T10:33:26,007|thread=Signal Dispatcher|logger=a.B|message=hi"},
	{"%d{yyyy-MM-dd HH:mm:ss.SSS} %5p %pid --- [%15.15t] %-20.20logger{39} : %m%n%wEx",
		"2019-02-12 10:33:26.007  INFO 41 --- [           main] o.a.C.[Tomcat].[/]   : up",
		"time=2019-02-12 10:33:26.007|level=INFO|pid=41|thread=main|logger=o.a.C.[Tomcat].[/]|message=up"},
	{"%-8t %m", "a b      c", "thread=a b|message=c"},
	{"%-5p%m", "ERRORs happen", "level=ERROR|message=s happen"},
	{"[%d] %p %m (%c)%n", "[" + stamp + "] INFO paid (twice) (kafka.Log)\n" + trace,
		"time=" + stamp + "|level=INFO|message=paid (twice)\n" + trace + "|logger=kafka.Log"},
	{"%p %m (%F:%L)%n", "INFO one\ntwo (B.java:3)", "level=INFO|message=one\ntwo|file=B.java|line=3"},
	{"%p %C.%M(%F:%L) %l: %m", "INFO a.b.C.<init>(C.java:?) a.b.C.d(C.java:7): x",
		"level=INFO|class=a.b.C|method=<init>|file=C.java|line=?|location=a.b.C.d(C.java:7)|message=x"},
	{`%p [%X{user}] [%X{trace:-none}] 100%% \(%r{}ms\)\t%m`, "AUDIT [] [t-1] 100% (12ms)\tx", "level=AUDIT|trace=t-1|elapsed=12|message=x"},
	{"%highlight{%-5level} %cyan(%logger{15}) %replace{%msg}{a}{b}", "\x1b[32mINFO \x1b[m \x1b[36ma.B\x1b[0;39m x",
		"level=INFO|logger=a.B|message=x"},
	{"%p %notEmpty{[%marker] }%m", "INFO [SQL] x", "level=INFO|message=[SQL] x"},
	{"%notEmpty{[%marker] }%p %notEmpty{u=%X{u} }%c: %m", "INFO u=kim a.B: [x] y", "level=INFO|optional=u=kim|logger=a.B|message=[x] y"},
	{"%notEmpty{[%marker] }%p %m", "[SQL] INFO x", "optional=[SQL]|level=INFO|message=x"},
	{"%d{HH:mm:ss,SSS} %m", "10:33:26 x", "error: write }{GMT} in place of ,SSS}"},
	{"%d{HH:mm:ss}{GMT} %m", "10:33:26 x", "time=10:33:26|message=x"},
	{"%d{yyyy-MM-dd} %d{HH:mm:ss}: %m", "2019-02-12 10:33:26: x", "time=2019-02-12 10:33:26|message=x"},
	{"%d{DATE}|%d{UNIX}|%m", "12 Feb 2019 10:33:26,007|1549967606|x", "time=12 Feb 2019 10:33:26,007|time_2=1549967606|message=x"},
	{"%d-%p: %m", stamp + "-info: x", "time=" + stamp + "|level=info|message=x"},
	{"%d %c%n%p: %m%n", stamp + " a.B\r\nINFO: x", "time=" + stamp + "|logger=a.B|level=INFO|message=x"},

	// Brackets within a value.
	{"%p (%t) %m", "INFO (Camel (a) #1) b (c) d", "level=INFO|thread=Camel (a) #1|message=b (c) d"},
	{"%p <%t> {%X{a}} %m", "INFO <a <b> c> {x {y} z} m", "level=INFO|thread=a <b> c|a=x {y} z|message=m"},
	{"%p (%.20t) %m", "INFO (a (b) c) m", "level=INFO|thread=a (b) c|message=m"},
	{"%p (%t) %m", "INFO (a (b) m", "level=INFO|thread=a (b|message=m"},
	{"%p %X %x %m", "INFO {a=1, b=c d} [e f, g] m n", "level=INFO|mdc={a=1, b=c d}|ndc=[e f, g]|message=m n"},
	{"%p %X %m", "INFO a=1, b=2 m n", "level=INFO|mdc=a=1, b=2|message=m n"},
	{"%d %-5p [%c] (%t) %s%e%n", stamp + " INFO  [a.B] (pool (2) 1) m", "time=" + stamp + "|level=INFO|logger=a.B|thread=pool (2) 1|message=m"},

	// Groups that are padded as a whole.
	{"%-16(%p [%t]) %c - %m", "INFO [main]      a.B - m", "level=INFO|thread=main|logger=a.B|message=m"},
	{"%-16(%p [%t]) %c - %m", "INFO [a very long name] a.B - m", "level=INFO|thread=a very long name|logger=a.B|message=m"},
	{"%-20(%p %t) %m", "INFO Signal Handler   indented", "level=INFO|thread=Signal Handler|message= indented"},
	{"%-12(%p %t) %m", "INFO 线程 一    m", "level=INFO|thread=线程 一|message=m"},
	{"%12(%F:%L) %(%p:) %m", "    B.java:3 INFO: m", "file=B.java|line=3|level=INFO|message=m"},
	{"%-20(%-8([%p]) %r)|%m", "[INFO]   12         |m", "level=INFO|elapsed=12|message=m"},
	{"%-24(%green(%p) [%t]) %m", "\x1b[32mINFO\x1b[0;39m [a]     m", "level=INFO|thread=a|message=m"},
	{"%-10(%p:) %m", "INFO:", "level=INFO|message="},
	{"%p %-10(%m)%n", "INFO m", "level=INFO|message=m"},
	{"%p %-10(%m) (%c)", "INFO m (x)      (a.B)", "level=INFO|message=m (x)|logger=a.B"},
	{"%m %-10([%t])%n", "m [a]       \n" + trace, "message=m\n" + trace + "|thread=a"},

	// Variables.
	{"${LEVEL:-%5p} ${APP:-shop} ${HOSTNAME} $${ctx:user} ${A:-}%m", " INFO cart web1 kim m",
		"level=INFO|APP=cart|host=web1|user=kim|message=m"},
	{"%d{${F:-${G:-HH:mm}}} %-${W:-5}p [${spring.application.name:},%X{a}] $%m", "10:33 INFO  [shop,] $m",
		"time=10:33|level=INFO|spring.application.name=shop|message=m"},
	{"%p %esb(%X{user})%correlationId{job(4),step(2)}%c: %m", "INFO [kim] [j1  -s1] a.B: m",
		"level=INFO|user=kim|job=j1|step=s1|logger=a.B|message=m"},

	// The defaults that go by a name.
	{"logback", "10:33:26.007 [main] INFO a.B - x -- y", "time=10:33:26.007|thread=main|level=INFO|logger=a.B|message=x -- y"},
	{"logback", "10:33:26.007 [main] INFO a.B -- x - y", "time=10:33:26.007|thread=main|level=INFO|logger=a.B|message=x - y"},
	{"logback", `10:33:26.007 [main] WARN  a.B -k="a- b" l="2"- x`,
		`time=10:33:26.007|thread=main|level=WARN|logger=a.B|kvp=k="a- b" l="2"|message=x`},
	{"log4j2", "10:33:26.007 [main] WARN  a.B -", "time=10:33:26.007|thread=main|level=WARN|logger=a.B|message="},
	{"spring_boot", "2019-02-12 10:33:26.007  INFO [shop,00000000000000a1,00000000000000b2] 41 --- [           main] a.B" +
		strings.Repeat(" ", 37) + " : m", "time=2019-02-12 10:33:26.007|level=INFO|application=shop|traceId=00000000000000a1|" +
		"spanId=00000000000000b2|pid=41|thread=main|logger=a.B|message=m"},

	{"%d %p %m%n", "\tat a.B.c(B.java:3)", "error: expected %d at byte 1 (it looks like a line of a stack trace"},
	{"%d %p %m%n", stamp + " hello there", "error: expected %p at byte 25"},
	{"%d [%t] %m%n", stamp + " [main\n] x", `error: expected "] " at byte 30`},
	{"%d %p %m%n", "", "error: expected %d at byte 1"},
}

func TestLog4j(t *testing.T) {
	for _, c := range log4jCases {
		f, err := NewLog4j(c.pattern)
		if err != nil {
			t.Errorf("%s: %v", c.pattern, err)
			continue
		}
		expect(t, f, c.text, c.want)
	}
}

func TestBadConversionPatterns(t *testing.T) {
	for pattern, want := range map[string]string{
		"%d %levl %m": `did you mean "level"?`, "%traceIdentifier %m": "%X{name} for each value", "%d{yyyy %m": "not closed",
		"100% %m": "write %%", "%d{YYYY-MM-dd} %m": "write yyyy", "%d{ISO8601}{Mars} %m": "unknown zone",
		"${LAYOUT} %m": "write its value", "plain%n": "no conversion", "%t%d": "nothing shows where %t ends",
		"%-30(%t)%m": "nothing shows where %t ends", "%m %m": "twice", strings.Repeat("%red{", 20) + strings.Repeat("}", 20): "nested",
		"${A:-%m": "not closed", "%traceId %m": "a known one with letters behind it", "%d{yyyy-MM-dd hh:mm} %m": "in the application first",
		"spring":                              "log4j2, logback, spring_boot",
		strings.Repeat("%5(%p)", maxGroups+1): "more than 8 groups",
	} {
		if _, err := NewLog4j(pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want an error with %q", pattern, err, want)
		}
	}
}

const (
	local   = "14/Mar/2026:09:02:11 +0800"
	request = `192.0.2.7 - - [` + local + `] "GET /a?b=c HTTP/1.1" 200 612 "-" "curl/8 [en]"`
	parsed  = "remote_addr=192.0.2.7|time_local=" + local + "|request=GET /a?b=c HTTP/1.1|status=200|body_bytes_sent=612|" +
		"http_user_agent=curl/8 [en]"
)

var nginxCases = []struct{ format, text, want string }{
	{"combined", request + "\n", parsed},
	{"combined", `::1 ola kari [` + local + `] "-" 408 - "-" "-"`,
		"remote_addr=::1|remote_ident=ola|remote_user=kari|time_local=" + local + "|status=408"},
	{"combined", "shop.test:80 " + request, "error: expected $remote_ident"},
	{"combined", "Apr 2 08:30:01 h nginx: " + request, "error: expected $remote_ident"},
	{"log_format main '$remote_addr - $remote_user [$time_local] \"$request\" '  # the usual\r\n" +
		`  '$status $body_bytes_sent "$http_referer" ' "\"$http_user_agent\" \"$http_x_forwarded_for\"";`,
		request + ` "a, b"`, parsed + "|http_x_forwarded_for=a, b"},
	{"combined", request + ` "a, b"`, "error: expected the end of the line"},
	{"combined", `::1 - x [01/Jan/1999:00:00:00 +0000] \x22 [` + local + `] "\x16\x03\xFF" 400 0 "\xE8\x88\xAA\x5Cx22" ""`,
		`remote_addr=::1|remote_user=x [01/Jan/1999:00:00:00 +0000] "|time_local=` + local +
			`|request=\x16\x03\xFF|status=400|body_bytes_sent=0|http_referer=航\x22`},
	{`log_format j escape=json '{"t":$msec,"body":"$request_body","ip":"$remote_addr"}';`,
		`{"t":1773450131.250,"body":"{\"ip\":\"1.1.1.1\"}\n\u001B\\","ip":"::1"}`,
		"msec=1773450131.250|request_body={\"ip\":\"1.1.1.1\"}\n\x1b\\|remote_addr=::1"},
	{`escape=none '"$request" $status'`, `"GET /"a"\x41" 200`, `request=GET /"a"\x41|status=200`},
	{"$remote_addr:$remote_port $upstream_addr $upstream_status ${request_time}s $scheme://$host$request_uri",
		"::1:4711 10.0.0.1:80, 10.0.0.2:80 : unix:/s 502, 404 : 200 0.012s http://h/p",
		"remote_addr=::1|remote_port=4711|upstream_addr=10.0.0.1:80, 10.0.0.2:80 : unix:/s|upstream_status=502, 404 : 200|" +
			"request_time=0.012|scheme=http|host_request_uri=h/p"},
	{`$request_uri\t$status $http_user_agent`, "/a\t200 b c", "request_uri=/a|status=200|http_user_agent=b c"},
	{"combined", `::1 - "" [` + local + `] "GET /\"a\"" 401 - "-" "x"`,
		"remote_addr=::1|time_local=" + local + `|request=GET /"a"|status=401|http_user_agent=x`},
	{`"$remote_user" $status`, `"" 200`, "status=200"},
	{"# ours\nlog_format a '$status';", "200", "status=200"},

	// Lists.
	{`$proxy_add_x_forwarded_for $host "$request"`, `a, b, c h "GET"`, "proxy_add_x_forwarded_for=a, b, c|host=h|request=GET"},
	{`$http_x_forwarded_for $country "$request"`, `a, b NO "GET"`, "http_x_forwarded_for=a, b|country=NO|request=GET"},
	{`$http_x_forwarded_for $country "$request"`, `a, NO "GET"`, "http_x_forwarded_for=a,|country=NO|request=GET"},
	{`$http_x_forwarded_for $country "$request"`, `a b NO "GET"`, "error: could end in two places"},
	{`$http_x_forwarded_for,$country,$status`, `a, b,NO,200`, "http_x_forwarded_for=a, b|country=NO|status=200"},
	{"$sent_http_content_type $sent_http_vary $http_user_agent", "text/html; charset=utf-8 Accept, Origin curl 8",
		"sent_http_content_type=text/html; charset=utf-8|sent_http_vary=Accept, Origin|http_user_agent=curl 8"},
	{"$request_uri $country $status", "/a, NO 200", "request_uri=/a,|country=NO|status=200"},
	{"$upstream_addr,$upstream_response_time,$cache", "a:80, b:80 : c:80,0.1, - : 0.3,HIT",
		"upstream_addr=a:80, b:80 : c:80|upstream_response_time=0.1, - : 0.3|cache=HIT"},
	{"$upstream_status, $upstream_response_time, $status", "200, 0.1, 200", "upstream_status=200|upstream_response_time=0.1|status=200"},
	{"$upstream_status, $upstream_response_time, $status", "502, 200, 0.1, 0.2, 200", "error: could end in two places"},
	{"$upstream_http_x_db_time $status", "3 ms 200", "upstream_http_x_db_time=3 ms|status=200"},

	// A client must not be able to choose its own address.
	{"$http_referer|$remote_addr|$http_user_agent", "r|192.0.2.7|u", "http_referer=r|remote_addr=192.0.2.7|http_user_agent=u"},
	{"$http_referer|$remote_addr|$http_user_agent", "r|10.0.0.1|r|192.0.2.7|u", "error: $http_referer could end in two places"},
	{"$http_referer|$remote_addr", "r|10.0.0.1|192.0.2.7", "http_referer=r|10.0.0.1|remote_addr=192.0.2.7"},
	{"$proxy_add_x_forwarded_for $remote_addr $http_user_agent", "a, 192.0.2.7 10.0.0.1 u", "error: could end in two places"},
	{"combined", request + "\n" + request, "error: several lines"},
}

func TestNginx(t *testing.T) {
	for _, c := range nginxCases {
		f, err := NewNginx(c.format)
		if err != nil {
			t.Errorf("%s: %v", c.format, err)
			continue
		}
		expect(t, f, c.text, c.want)
	}
	for format, want := range map[string]string{"main": "not its name", "log_format a '$b": "not closed", "$a\n$b": "one line",
		"log_format a '$b';\nlog_format c '$d';": "another directive"} {
		if _, err := NewNginx(format); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want an error with %q", format, err, want)
		}
	}
}

// A search that went back, or began again at each byte, would take days over these.
func TestHostileLinesTakeLinearTime(t *testing.T) {
	const size = 2 << 20
	for pattern, unit := range map[string]string{
		"[%t] [%c] [%x] [%X] %p!%m": "] [", "%t.%C@%L %m": "a.", "%t %d{yyyy-MM-dd  HH} %m": " 2019-02-12",
		"%m [%t] (%c)!%n": " [", "%m (%c)!%n": " (\n", "%t-%L!%m": "-", "%t1%r!%m": "1", "%t %l!%m": " a(",
		"%-40(%t) %p!%m": " ", "%t -%kvp- %p!%m": ` -"`, "%t %esb{A}%correlationId[%c] %p!%m": " [a", "%m (%t) %X %p!%n": " (",
	} {
		f, err := NewLog4j(pattern)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, f, "["+strings.Repeat(unit, size/len(unit)), "error: does not match")
	}
	for format, unit := range map[string]string{
		"$http_a $upstream_addr $status!": ", 1", "$http_a|$remote_addr|$http_b!": "|a", `"$request" $status`: `\\\"`,
		"$http_a $host $status!": "a, ", "$a,$upstream_addr,$status!": ", ",
	} {
		f, err := NewNginx(format)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, f, `"`[:strings.Count(format[:1], `"`)]+strings.Repeat(unit, size/len(unit)), "error: does not match")
	}
}

// checkMembers fails unless the members of text are valid UTF-8, and have names that the format has announced.
func checkMembers(t *testing.T, f Format, text string) []Member {
	before := Member{Name: "before"}
	members, err := f.Split([]Member{before}, text)
	if members[0] != before || err != nil && len(members) > 1 {
		t.Fatalf("it gave %+v and %v", members, err)
	}
	names, known := f.Names()
	for _, m := range members[1:] {
		if !utf8.ValidString(m.Name) || !utf8.ValidString(m.Value) || known && !slices.Contains(names, m.Name) {
			t.Fatalf("the member %+v is invalid, or not among %q", m, names)
		}
	}
	return members[1:]
}

func FuzzLog4j(f *testing.F) {
	for _, c := range log4jCases {
		f.Add(c.pattern, c.text)
	}
	f.Fuzz(func(t *testing.T, pattern, text string) {
		if format, err := NewLog4j(pattern); err == nil && utf8.ValidString(pattern) && utf8.ValidString(text) {
			checkMembers(t, format, text)
		}
	})
}

func FuzzNginx(f *testing.F) {
	for _, c := range nginxCases {
		f.Add(c.format, c.text)
	}
	f.Fuzz(func(t *testing.T, logFormat, text string) {
		if format, err := NewNginx(logFormat); err == nil && utf8.ValidString(logFormat) && utf8.ValidString(text) {
			checkMembers(t, format, text)
		}
	})
}

// FuzzNginxRequest writes a line as nginx does, of values that a client chooses. Each must come back as it was.
func FuzzNginxRequest(f *testing.F) {
	f.Add(`x [`+local+`] "`, `GET /" 200 1 "`, `" "`, `航\`)
	format, _ := NewNginx(combined)
	f.Fuzz(func(t *testing.T, user, request, referer, agent string) {
		var written []any
		want := []string{"remote_addr=::1", "remote_user=", "time_local=" + local, "request=", "status=200",
			"body_bytes_sent=5", "http_referer=", "http_user_agent="}
		for i, value := range []string{user, request, referer, agent} {
			if value == "" || value == "-" || !utf8.ValidString(value) {
				return
			}
			var escaped []byte
			for _, b := range []byte(value) {
				if b < ' ' || b > '~' || b == '"' || b == '\\' {
					escaped = fmt.Appendf(escaped, `\x%02X`, b)
				} else {
					escaped = append(escaped, b)
				}
			}
			written = append(written, escaped)
			want[[]int{1, 3, 6, 7}[i]] += value
		}
		expect(t, format, fmt.Sprintf(`::1 - %s [`+local+`] "%s" 200 5 "%s" "%s"`, written...), strings.Join(want, "|"))
	})
}
