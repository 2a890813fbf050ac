package logs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/kafkaio"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/spout/kafka"
)

const usualMask = "fields: [password, token, secret, api_key, 密码], patterns: [phone, email, card, id_card]"

// planted is in every secret that is planted, at its start and at its end, and in nothing else.
const planted = "Zq7"

// In a form, NAME stands for a sensitive name, and WORD, SPACED and ANY for a secret: one word, several, or any text.
var secretForms = []string{
	"NAME=WORD", "NAME: WORD", "NAME = 'ANY'", `NAME="ANY"`, "NAME＝WORD", "用户：安，密码：WORD，订单号：7",
	"password=SPACED next=1", "db_password: SPACED", "Login(user=kim, userPassword=SPACED, age=3)",
	"postgres://app:WORD@db.example.com/shop", "jdbc:mysql://db/shop?user=a&NAME=WORD&ssl=1", "Server=db;Pwd=WORD;User Id=sa",
	"jdbc:oracle:thin:app/WORD@db:1521:x", "app:WORD@tcp(db:3306)/shop",
	"run --NAME WORD -v", "java -DNAME=WORD -jar a.jar", "['run', '--NAME', 'ANY']", "mysql -u root -pWORD shop", "curl -u kim:WORD h",
	"<NAME>ANY</NAME>", `<s:NAME type="text">ANY</s:NAME>`, "<NAME><![CDATA[ANY]]></NAME>", `<login NAME="ANY"/>`,
	`<property name="NAME" value="ANY"/>`, "<name>NAME</name><value>ANY</value>", `{"name":"NAME","value":"ANY"}`,
	`{"value":"ANY","key":"NAME"}`, `{"a":[{"NAME":"ANY"}]}`,
	"User{NAME='ANY'}", "Map(a -> 1, NAME -> WORD)", "Conf(NAME=Some(WORD))", "{'NAME': b'ANY'}", "[('NAME', 'ANY')]",
	"[NAME] => WORD", `["NAME"]=> string(9) "ANY"`, `{:NAME=>"ANY"}`, "&{User:kim NAME:WORD Age:3}", "map[NAME:WORD a:b]",
	"UPDATE u SET NAME = 'ANY' WHERE id = 1", "CREATE USER a IDENTIFIED BY 'ANY'", "INSERT INTO u (a, NAME) VALUES (1, 'ANY')",
	"['mysqldump', '-uroot', '-pWORD']", "['curl', '-u', 'kim:ANY']", "field 'NAME': rejected value [WORD]; codes []",
	`["Host","h","NAME","ANY"]`, "https://WORD:x-oauth-basic@h/a", "Key (a, NAME)=(1, ANY) already exists.",
	"[SQL: INSERT INTO u (a, NAME) VALUES (?, ?)] [parameters: (1, 'ANY')]", "NAME provided: WORD", "username kim password 0 WORD",
	"NAME: Token WORD", `NAME: (string) (len=9) "ANY"`, "passwords=WORD", "conf:\n  NAME:\n  - WORD\n",
	"\x1b[36mNAME\x1b[0m=WORD", "\x1b[36mNAME=\x1b[0mWORD", "Bearer WORD", "mail to " + planted + "é'x@bücher.example",
}

var secretNames = []string{
	"password", "userPassword", "db_password", "DB_PASSWORD", "password2", "X-Api-Key", "apiKey", "access_token", "client.secret",
}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

// plantSecret returns a piece of a log line with a secret in it.
func plantSecret(rng *rand.Rand) string {
	secret := func(inner ...string) string {
		return fmt.Sprint(planted, rng.IntN(1000), pick(rng, inner...), rng.IntN(1000), planted)
	}
	text := strings.NewReplacer("NAME", pick(rng, secretNames...), "WORD", secret("x", "!", "_", "é", "$", "-", "*"),
		"SPACED", secret(" ", " blue ", "! "), "ANY", secret(" ", ", a=", "; ", "&", "%41", "密", ") ", ": "),
	).Replace(pick(rng, secretForms...))
	switch rng.IntN(8) {
	case 0:
		return html.EscapeString(text)
	case 1:
		return "q=" + url.PathEscape(text)
	case 2:
		return string(mustJSON(text))
	}
	return text
}

func mustJSON(v any) []byte {
	data, _ := json.Marshal(v) // of strings and maps of them, which cannot fail
	return data
}

// plantedLine returns a record in JSON that has secrets in some of its parts.
func plantedLine(rng *rand.Rand) string {
	line := map[string]any{"system": "shop"}
	text := pick(rng, "", "saw ", "调用 ") + plantSecret(rng)
	switch secret := fmt.Sprint(planted, rng.IntN(1000), planted); rng.IntN(6) {
	case 0:
		line["detail"] = text
	case 1:
		line["message"], line["context"] = "m", map[string]string{"detail": text}
	case 2:
		line[pick(rng, secretNames...)], line["message"], line[pick(rng, "key", "system", "time", "level")] = secret, "tried "+secret, secret
	case 3:
		line["message"], line[pick(rng, "name", "key")], line["value"] = "m", pick(rng, secretNames...), secret
	default:
		line["message"] = text
	}
	return string(mustJSON(line))
}

const plantedLines = 2000

// storePlanted reads planted secrets into sinks, in a new working directory, once under each kind of mask.
func storePlanted(t *testing.T, sinks string) *Config {
	t.Chdir(t.TempDir())
	t.Setenv("MASK_KEY", "0123456789abcdef")
	rng := rand.New(rand.NewPCG(1, 2))
	for _, file := range []string{"a.log", "b.log"} {
		var lines strings.Builder
		for range plantedLines / 2 {
			lines.WriteString(plantedLine(rng) + "\n")
		}
		if err := os.WriteFile(file, []byte(lines.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cfg := mustConfig(t, `
sources:
  - {name: a, files: {paths: a.log}, format: json, extract: {start: 'assword=(\w{5})'}, clean: [mask: {`+usualMask+`}]}
  - {name: b, files: {paths: b.log}, format: json, clean: [mask: {`+usualMask+`, hash: {key: "${MASK_KEY}"}}]}
sinks: `+sinks)
	run(t, wire(cfg, "data"))
	return cfg
}

func wantNothingPlanted(t *testing.T, records []Record) {
	t.Helper()
	if len(records) != plantedLines {
		t.Errorf("%d records are stored, want %d", len(records), plantedLines)
	}
	for _, r := range records {
		if stored := string(r.internal().AppendJSON(r.Raw)); strings.Contains(stored, planted) {
			t.Errorf("a secret is left in %s", stored)
		}
	}
}

func TestNoPlantedSecretSurvivesInSQLite(t *testing.T) {
	cfg := storePlanted(t, "[{name: db, sqlite: {path: logs.db}}]")
	wantNothingPlanted(t, query(t, openReader(t, cfg), Query{}))
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || filepath.Ext(path) == ".log" {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte(planted)) {
			t.Errorf("%s holds a secret", path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestMaskingAMaskedRecordChangesNothing(t *testing.T) {
	t.Setenv("MASK_KEY", "0123456789abcdef")
	const hash = `hash: {key: "${MASK_KEY}"}`
	scraps := []string{
		" ", " ", "=", ": ", ",", `"`, "'", `\`, "\n", "\t", "[", "]", "{", "}", "(", ")", "<", ">", "&", "%", ".", "-", "@", "#", "，",
		"password", "token", "机密", "red", "13800138000", "4111111111111111", "ann@example.com", "card=", "1", "abc", "***", "\xff",
	}
	for seed, rules := range []string{
		"mask: {" + usualMask + "}",
		"mask: {" + usualMask + ", " + hash + "}",
		"mask: {" + usualMask + `, with: "[not shown]", words: [机密, not], matches: ['card=(.{12})', 'id (\w+)']}`,
		"mask: {fields: [key, system], words: [机密, red, hmac], matches: '\\d{4}', " + hash + "}, mask: {" + usualMask + ", with: REDACTED}",
		"mask: {" + usualMask + "}, set: {field: contact, value: ops@example.com}, mask: {matches: '\\d+', with: N}",
	} {
		for _, format := range []string{"json", "text"} {
			settings := "format: " + format + ", extract: {word: '=(\\S+)'}, clean: [" + rules + "]"
			source, _ := cleanedBy(t, settings)
			stages, err := source.spec.NewChain()
			if err != nil {
				t.Fatal(err)
			}
			again, err := conf.Resolve(source.spec.NewRemasker)
			if err != nil {
				t.Fatal(err)
			}
			rng := rand.New(rand.NewPCG(uint64(seed), 3))
			jumble := func() (text string) {
				for range rng.IntN(12) {
					text += pick(rng, pick(rng, scraps...), pick(rng, scraps...), pick(rng, scraps...), plantSecret(rng))
				}
				return record.ValidText(text)
			}
			for range 400 {
				line := pick(rng, plantedLine(rng), string(mustJSON(map[string]any{
					"message": jumble(), "key": jumble(), pick(rng, scraps...) + pick(rng, scraps...): jumble(), "o": map[string]string{jumble(): jumble()},
				})))
				if format == "text" {
					line = pick(rng, line, jumble())
				}
				r := kafkaio.ToRecord(kafka.Record{Topic: "t", Key: []byte(pick(rng, scraps...)), Value: []byte(line)})
				if err := stages.Apply(&r); err != nil {
					t.Errorf("%s, %q: %v", settings, line, err)
					continue
				}
				want := string(r.AppendJSON(nil))
				stored, _ := record.Decode(want)
				for _, masked := range []record.Record{r, stored} {
					if changed, err := again.Apply(&masked); changed || err != nil {
						t.Fatalf("%s, %q: %v\n once %s\ntwice %s", settings, line, err, want, masked.AppendJSON(nil))
					}
				}
			}
		}
	}
}
