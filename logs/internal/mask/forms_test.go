package mask

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

var usual = Rules{
	Fields:   []string{"password", "token", "secret", "api_key", "pin", "authorization", "cookie", "密码", "пароль", "address"},
	Patterns: PatternNames, With: "***",
}

// forms holds lines as programs write them. «…» marks what is to be hidden.
var forms = []string{
	// Names, by word.
	`userPassword=«a1» db_password=«a2» DB_PASSWORD=«a3» password2=«a4» DBPassword=«a5» PGPASSWORD=«a6» csrftoken=«a7»`,
	`X-Api-Key: «k-1» apiKey=«k-2» APIKEY=«k-3» API key: «k-4»`,
	`password_confirmation=«b1» passwordHash=«b2» AWS_SECRET_ACCESS_KEY=«b3» pinCode=«1» password_for_db=«b4» ПАРОЛЬ=«да»`,
	`spring.datasource.password=«c1» user[password][first]=«c2» --db.password=«c3»`,
	`{"passwords":«["a"]»,"tokens":12,"secrets":[]}x token 1042 expired; secret=«<a1>», password («b2b2b2») --password «-c3c3c3» -x`,
	`spinner=on spin=3 mapping=a pinned=true shipping: free tokenizer=ik secretary: Lee`,
	`token_type=bearer tokenCount=12 max_tokens=400 password_hint=pet tokenExpiresAt=17 secretName=tls hasPassword=true`,
	`c.s.TokenService: refreshed; at a.b.Token.parse(Token.java:41); Token::parse; PasswordEncoder: bcrypt`,

	// Where a value ends.
	`password=«correct horse battery» user=kim`,
	`password: «my dog is blue»`,
	`password=«Tr0ub4dor h0rse» status: 401`,
	`login password=«hunter22» failed for kim`,
	`password=«sesame» from 192.0.2.4`,
	`User(name=kim, password=«open 1 for me», role=admin)`,
	`address=«Baker Street» city=London`,
	`token=«abc123» expired, token: «xyz» was sent`,
	`pin=«12 34» ok`,
	`GET /login?password=«abc» HTTP/1.1`,
	`password= user=kim, password=, a=1 password=&b=2 password="" c=3`,
	`password=«ab"cd» x=1 password='«it's me»', password=«{bcrypt}$2a$10$x» y=2 password: «YWJj==»`,
	`a(b(password=«x1»)) curl -H 'X-Api-Key: «k9»' -H 'Cookie: «a=1; b=2»' http://h/`,
	`cookie=«a=1; b=2» status=200`,
	`{"prompt":"Enter password: ","user":"kim"}`,
	`{"m":"cut at password='«ab»","n":"<token>«cd»","password":"«e\\»","secret":"«f»","user":"kim"}`,
	`{"m":"password=«abc1»\nuser=kim"}`,
	"secret: «-----BEGIN KEY-----\nAAAA\n-----END KEY-----» next",
	"  password: «|\n    one\n    two»\n  user: kim",

	// Chinese.
	`用户登录，密码：«abc123»，订单号：77，结果：失败`,
	`新密码＝«a,b1»；用户=kim 密码:«x9»,请重试 密码为«q1w2e3»。密码是：«z» 密码：“«a b»” 密码【«k1»】`,
	`密码错误：请重试，密码为空`,
	`密码：«abc123» 登录失败`,

	// URLs and connection strings.
	`postgres://app:«s3cr3t»@db.example.com:5432/shop redis://:«p@ss/w#rd»@cache:6379 amqp://u:«12345»@mq`,
	`https://«ghx_0123456789abcdefghij»@git.example.com/a.git`,
	`jdbc:mysql://db:3306/shop?user=app&password=«p1»&ssl=true jdbc:sqlserver://db:1433;password=«p 2»;encrypt=true`,
	`Server=db;Pwd=«p3»;User Id=sa jdbc:oracle:thin:scott/«tiger»@//db:1521/x dsn=app:«p4»@tcp(db:3306)/shop`,
	`http://db:8080/a@b spark://Scheduler@10.0.0.1:70 http://[::1]:80/ PWD=/home/kim passwd: files`,

	// Command lines.
	`java -Dpassword=«d1» -Ddb.password=«d2» -jar a.jar --password «d3» --api-key '«d 4»' -token «d5» --password «a\ b» -v`,
	`['run', '--password', '«e1»', '--token', '--x'] [run, --secret, «e2», -v]`,
	`mysqldump -u root -p«f1» shop; sshpass -p «f2» ssh h; curl -s -u kim:«f3» h; redis-cli -a «f4» ping`,
	`mysql -p shop; login --password-stdin --password-file /run/p --password --verbose; --password is required`,

	// XML.
	`<a:password>«g1»</a:password> <wsse:Password Type="a>b">«g 2»</wsse:Password> <dbPassword> <![CDATA[«<g3>»]]></dbPassword>`,
	`<login password="«h1»" a:token='«h2»'/> <password value="«h3»"/> <password/> <user>kim</user> <secret>«<v>h4</v>»</secret>`,
	`&lt;password&gt;«i1»&lt;/password&gt; {&quot;token&quot;:&quot;«i 2»&quot;} a?password=«i3»&amp;b=1 &#39;pin&#39;: &#39;«4»&#39;`,

	// A name and a value apart.
	`[{"name":"user","value":"kim"},{"name":"DB_PASSWORD","value":"«j1»"},{"value":"«j) 2»","key":"token"},{"name":"a","value":"b"}]`,
	`<property name="password" value="«k1»"/><add value="«k2»" key="ApiKey"/><entry key="db.password">«k3»</entry>`,
	`<input type="password" name="p" value="«k4»"> <name>fs.secret</name> <value>«k5»</value> <name>a</name><value>b</value>`,
	`Header(name=Authorization, value=«Basic l1») {"field":"password","old_value":"«l2»","new_value":"«l3»"}`,
	"- name: DB_PASSWORD\n  value: «m1»\n- name: TOKEN\n- name: HOST\n  value: db",
	"Content-Disposition: form-data; name=\"password\"\r\nContent-Length: 3\r\n\r\n«n 1»\r\n--b",
	`{"required":["password","email","name"],"field":"password","message":"too short"} login(password, user)`,

	// What languages print.
	`User{password='«o1»', token=«Optional[o2]»} User[pin=«3», a=1] {secret=«o4»} password [«o5o5o5»] setPassword("«o6»")`,
	`Map(user -> kim, password -> «p1») List((password,«p2p2p2»)) token=«Some(p3)»`,
	`{'password': '«q1»', 'token': b'«q2»', 'pin': «['3']», 'secret': «SecretStr('q4')»} [('password', '«q5»')]`,
	"Array\n(\n  [password] => «r 1»\n  [token:protected] => «r2»\n)",
	"[\"password\"]=>\n  string(2) \"«r3»\" s:8:\"password\";s:2:\"«r4»\"; [\"pin\":\"User\":private]=> \"«5»\"",
	`{:password=>"«s1»", "token"=>"«s2»"} #<User @pin="«3»"> [["password", "«s4»"], ["a", "b"]]`,
	`&{User:kim Password:«t1» Age:3} map[token:«t2» user:kim] main.C{Secret:"«t3»"}`,
	`1,"{""password"":""«u 1»"",""a"":""b""}"`,
	`the password is «hunter22», sent Bearer «eyJhbGciOi.x1»`,

	// SQL.
	"UPDATE u SET `password` = '«v''1»', pin=«12» WHERE token = ? AND secret = $1",
	`CREATE USER a IDENTIFIED BY '«w1»'; ALTER ROLE a PASSWORD '«w2»'; SET PASSWORD FOR 'a'@'b' = '«w3»'`,
	`ALTER USER a IDENTIFIED WITH plugin BY '«w4»'; ALTER USER b IDENTIFIED BY «w5»;`,
	`INSERT INTO u (name, "password", at) VALUES ('a,b', '«x1»', now()), ('c', «md5('x2')», 3), (?, ?, ?)`,

	// Colours.
	"\x1b[36mpassword\x1b[0m=«y1» \x1b[36mtoken=\x1b[0m«y2» \x1b[1;32m«ann@example.com»\x1b[0m \x1b[2m«13800138000»",
	`{"log":"\u001b[36mpassword\u001b[0m=«y3»"} #033[36mpin#033[0m=«4»`,

	// Sentences and objects that hold no secret.
	`Failed password for root from 192.0.2.9 port 22; Access denied (using password: YES); token 3 of 7; identified by name`,
	`Unexpected token '<' at 0; unexpected token: }; POST /api/token 200 1234; "GET /reset/password" "curl"`,
	`ShellToken{41c07e2 token=Token{9be0d31 Screen{77aa0c3 u0 a.b/.Main t12}}} lost token: a.os.Proxy@51fe09c`,
	`Lease: 4, Token: Token { kind: NodeToken, service: 192.0.2.8:4100 }, password=[C@1b6d3586`,

	// Command lines as lists, and with variables before them.
	`Command '['mysqldump', '-uroot', '-p«a b1»', 'shop']' failed; ['curl', '-s', '-u', 'kim:«a2»', 'h'] ['mysql', '-p', 'shop']`,
	`['sshpass', '-p', '«a3»', 'ssh', '-p', '22'] ('podman', 'login', '-u', 'k', '-p', '«a4»') [mysql, -p«a,5», shop] [mysql -p«a6» shop]`,
	`{"cmd":["/usr/bin/redis-cli","-a","«a7»"],"m":"[\"curl\",\"--user\",\"kim:«a8»\"]","n":["mysql"],"o":["-print"]}`,
	`mysql -e "use a; go" -p«a9» && mkdir -pv x; curl -u «sk_live_4eC39HqLyj»: h; smbclient --user=kim%«b1» //h; mysql db | grep -print`,
	`curl -su kim:«b2» h; bad login for kim: ssh -p 22`,
	`PGPASSWORD=«c1» psql shop; DB_PASSWORD=«c2» migrate up -v; DB_PASSWORD=«red fox»`,

	// Values that were refused.
	`on field 'password': rejected value [«d]1»]; codes [Size.user.password,Size]; on field 'token': rejected value [null]; codes []`,
	`"password" with value "«d2»" fails; Invalid value '«d 3»' for field 'pin'; Duplicate entry '«d4»' for key 'u.token'; no value for pin`,
	`[{'loc': ('body', 'password'), 'msg': 'short', 'input': '«d5»'}, {'loc': ('age',), 'input': 'x'}] {"path":"/password","value":"«d6»"}`,
	"1 error for User\npassword\n  Too short [type=short, input_value='«d7»', input_type=str]",
	`Key (token)=(«e) 1») already exists. Key (id, api_key)=(42, «e2») is not present. Key (id)=(7) already exists.`,
	`Key (a, lower(token::text))=(«1, e, 3») already exists.`,

	// The parameters of a statement.
	"why? [SQL: INSERT INTO u (name, password, age) VALUES (?, ?, ?)]\n[parameters: ('a, b', '«f1»', 3)]",
	`[SQL: INSERT INTO u (pin, name) VALUES (%s, %s)] [parameters: [(«12», 'a'), («34», 'b')]]`,
	`[SQL: SELECT 1 FROM u WHERE token = ?] [parameters: ('«f2»',)] 'UPDATE u SET password=? WHERE id=?' with params ["«f3»", 7]`,
	"UPDATE u SET secret = $2 WHERE id = $1\nDETAIL:  parameters: $1 = '7', $2 = '«f4»'",
	`[SQL: INSERT INTO u (pin, a) VALUES ($1::TEXT, $2::TEXT)] [parameters: ('«f6»', 'a')] pin=$1::TEXT] [parameters: ('«f7»',)]`,
	`{"sql":"UPDATE u SET a = ?, password = ?","bindings":["x","«f5»"]}`,

	// Headers in lists and maps.
	`{"rawHeaders":["Host","h","Authorization","«Basic g1»","Cookie","«sid=g2»","Accept","*/*"],"allow":["Origin","Cookie","X-Id"]}`,
	"[\n  'X-Api-Key',\n  '«g3g3»',\n  'Host',\n  'h'\n] [Host, h, Authorization, Basic «g4», Accept, x]",
	`h=map[Authorization:[«Bearer g5»] Cookie:[«a=1; b=2»] X-Id:[77]] status=500 {Authorization=[«Basic g6»], X-Id=[42]} ok`,
	`{cookie=«a=1; b=2», accept=x} ok {authorization=«Token g7», id=4} map[Cookie:«a=[1]» X-Id:7] map[Cookie:«a=1»] status=200`,
	`{authorization=«Digest a="1", response=g8», host=h} Authorization: «AWS AKID:g9»`,

	// A token as the user of a URL.
	`https://«h1h1h1»:«x-oauth-basic»@h/a http://«glpat-h2h2h2»@h https://«key_h3h3h3»:@h redis://«h4»@h https://kim1985@h ssh://git@h`,

	// Words between a name and its value.
	`A temporary password is generated for root@localhost: «(i1>x;k,»`,
	`Incorrect API key provided: «sk-i2i2i2». New password for user kim: «i3x» saved; password has been set to «i4x»`,
	`password changed from «i5i5i5» to «i6i6i6»; password changed from 192.0.2.4; password reset for user: kim1985`,
	`username kim privilege 15 password 0 «sesame» role x; secret 5 «$1$i7$x» set password ENC «i8i8»; command:enable secret «cisco»`,
	`wrong password 5 times; bad username or password given; token issued for kim: valid until noon; password for kim: expired`,
	`token: «Token j1j1j1» sent, X-Api-Key: «Key j2» sent, Password: (string) (len=2) "«j3»", Token: (*string)(0xc01)((len=2) "«j4»")`,
	`passwords=«k1» api_keys=«k2,k3» tokens: «k4k4» max_tokens=4k tokens=12/400 secrets=/run/s cookies=«{'a': 'b'}» ok secrets: loaded`,
	`DB_PASS=«k5» pass=3 proxy_pass=http://h bypass=on get(auth=('kim', '«k6»')) | password | «k7x» | email | secret .... «k8x»`,
	`<Cookie sid=«k9» for h/> Cookie(name='sid', value='«k0»', port=None) curl -b '«a=1; b=2»' h`,

	// Values below their names.
	"db:\n  api_key:\n    «l1»\n  token:\n  - «l2»\n  - '«l3»'\n  secret:\n    name: tls\n    data: «l4»\n  password:\n  host: h1h1h1",
	"tokens:\r\n  - «l5»\r\nYour new password:\r\n«l6l6l6»\r\nEnter password:\njava.io.IOException: x",
	`{"m":"api_key:\n  «l7»\nhost: h"}`,

	// What follows a value, and what is none.
	`password=«x» 200 12ms, password=«m1» 401 512, password=«m2» 1.5s, pin=«12» 200 3ms, password=«i love the 80s»`,
	`Failed to refresh token: connection refused; failed to get secret: context deadline exceeded; reset password: ERROR in mailer`,
	`error reading the secret: open /etc/x; could not get token: 401 Unauthorized; bad token: expired; field 'password': must not be blank`,
	`failed to store token: disk full; bad token: The token has expired; bad password: does not match; password=«m3» GET /a`,
	`check password: crypto/bcrypt: too short; Authorization: denied for kim`,
	`failed to get token: «n1n1»; failed to set password: «open sesame», password: too short «n2n2n2»; password: «connection»`,
	`failed to check token: «abc» is old; password: «the key of life»`,
	`failed to get the page with token: «abc» was sent`,

	// Patterns.
	`«d'arcy@example.com» «zoé@example.com» «kim@bücher.example» «иван@почта.рф» «用户@例子.公司» '«a@b.cn»' b'«c@d.cn»'`,
	`["\u003c«ann@example.com»\u003e", "to%3D«ann%2Bx@example.com»"]`,
	`请发到«ann@example.com»谢谢 «"ann lee"@example.com» logo@2x.png user@1000.service lib@18.2.0`,
	`score=0.6942197125273575 lat=39.15012345678 +39.15012345678 13800138000.25 250.123 4567 «13800138000».0`,
	`2654a5aa707a63803a17986074662cda 550e8400-e29b-41d4-a716-13800138000a ORD13800138000 x13800138000y`,
	`blk_-4111111111111111 blk_4111111111111111 orderNo=4111111111111111 "trace_id":"13800138000" 订单号：13800138000`,
	`user_«13800138000» user_id=«13800138000» card=«4111111111111111» «13800138000»,«13900139000» 1-«415-555-2671» 86-«138-0013-8000»`,
	`speeds 3100 3200 4111 1111 1111 1111, paid 2026 «4111 1111 1111 1111», «4111 1111 1111 1111» 1228`,
	`202612201625320775 202612202134447629 41111111111111113 2026-0314-12345678 10.251.214.1300`,
}

func TestForms(t *testing.T) {
	m := New(usual)
	for _, form := range forms {
		text, want := marked.ReplaceAllString(form, "$1"), marked.ReplaceAllString(form, "***")
		if got := apply(t, m, Part{Text: text})[0]; got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
		if again := apply(t, m, Part{Text: want})[0]; again != want {
			t.Errorf("%s\nbecame %s", want, again)
		}
	}
}

func TestWhereElseASecretIsHidden(t *testing.T) {
	// Each text is followed by a key and a level, and then by what becomes of those.
	for _, c := range [][4]string{
		{"bad token: order was lost", "order", "order", "order order"},
		{"no token: 5521 must sign in", "5521", "INFO", "5521 INFO"},
		{"new password: WARN rings", "WARN", "WARN", "WARN WARN"},
		{"token: web01 refused", "web01", "web01", "*** web01"},
		{"password=debug", "debug", "debug", "*** debug"},
		{"password=order", "reorder", "x", "reorder x"},
		{"pin=2026", "2026-03-14", "x", "2026-03-14 x"},
		{"password=s3cr3t!", "u-s3cr3t!", "s3cr3t!", "u-*** ***"},
		{"password=s3cr3t sorry", "s3cr3t", "x", "*** x"},
	} {
		got := apply(t, New(usual), Part{Text: c[0], Whole: true}, Part{Text: c[1]}, Part{Text: c[2], Label: true})
		if strings.Join(got[1:], " ") != c[3] || !strings.Contains(got[0], "***") {
			t.Errorf("%q became %q", c[:3], got)
		}
	}
}

func TestAKeyedHashIsTheSameHoweverItsValueIsWritten(t *testing.T) {
	rules := usual
	rules.HashKey = []byte("0123456789abcdef")
	// printf ann@example.com | openssl dgst -sha256 -hmac 0123456789abcdef
	const hash = "[hmac-9f70eb4f1d9f0194d58bc08c]"
	got := apply(t, New(rules), Part{Text: `{"m":"to ann\u0040example.com","u":"/?a=ann%40example.com"}`}, Part{Text: "ann@example.com", Secret: true})
	if want := `{"m":"to ` + hash + `","u":"/?a=` + hash + `"} ` + hash; strings.Join(got, " ") != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// spliced returns pieces of the forms, cut anywhere and put together.
func spliced(rng *rand.Rand) (text string) {
	for range 1 + rng.IntN(4) {
		form := marked.ReplaceAllString(forms[rng.IntN(len(forms))], "$1")
		from := rng.IntN(len(form))
		text += form[from:min(len(form), from+1+rng.IntN(50))]
	}
	return strings.ToValidUTF8(text, "")
}

func TestBrokenFormsStayTextAndJSON(t *testing.T) {
	m, rng := New(usual), rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		text := spliced(rng)
		object, _ := json.Marshal(map[string]any{"a": text, "b": []any{spliced(rng), 1}})
		got := apply(t, m, Part{Text: text, Whole: true}, Part{Text: string(object)})
		if !utf8.ValidString(got[0]) || !json.Valid([]byte(got[1])) {
			t.Fatalf("%q and %s\nbecame %q and %s", text, object, got[0], got[1])
		}
	}
}
