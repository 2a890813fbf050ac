package logs

import (
	"os"
	"slices"
	"strings"
	"testing"
)

const plainCSV = "format: delimited, separator: ','"

// headerCases has a file's lines with " / " between them.
var headerCases = map[string]struct {
	columns, lines string
	want           []string
}{
	"a row of names": {"", "host,role,status / status,web,host / db,main,up",
		[]string{"host=status|role=web|status=host", "host=db|role=main|status=up"}},
	"a row with no date": {"", "date,field,pin / 2019-01-01,a,1 / ,date, / ,Total,time / 2019-01-02,b,2",
		[]string{"date=2019-01-01|field=a|pin=1", "date=|field=date|pin=", "date=|field=Total|pin=time", "date=2019-01-02|field=b|pin=2"}},
	"a first row with no date": {"date, field, pin", ",date, / 2019-01-02,b,2",
		[]string{"date=|field=date|pin=", "date=2019-01-02|field=b|pin=2"}},
	"a first row of names": {"host, role, status", "status,web,host / db,main,up",
		[]string{"error: a row or a header", "host=db|role=main|status=up"}},
	"a list of columns": {"", "table,column / user,password / user,name",
		[]string{"table=user|column=password", "table=user|column=name"}},
	"the same names": {"", "a,b / x,y / B,A / x,y", []string{"a=x|b=y", "B=x|A=y"}},
	"most names": {"", "a,b,n / x,y,1 / a,b,z / x,y,2",
		[]string{"a=x|b=y|n=1", "error: a row or a header", "a=x|b=y|n=2"}},
	"a renamed one": {"", "date,a,b / 2019-01-01,x,y / date,a,c / 2019-01-02,x,y",
		[]string{"date=2019-01-01|a=x|b=y", "date=2019-01-02|a=x|c=y"}},
	"joined files": {"", "a,b / x,1 / \ufeffc,d / y,2 / \ufeffz,3", []string{"a=x|b=1", "c=y|d=2", "c=z|d=3"}},
	"a marked row": {"", "a,b / x,y / \ufeffv,w", []string{"a=x|b=y", "a=v|b=w"}},
	"a long row": {"", "navn,by / Berg, Ola,Oslo / Kari,Bodø",
		[]string{"error: a row or a header", "navn=Kari|by=Bodø"}},
	"names in a text": {"level, note...", "INFO,1 / WARN,level,note",
		[]string{"level=INFO|note=1", "level=WARN|note=level,note"}},
	"a row or a comment": {"", "item,n / nut,1 / # 5 bolts,2 / # so far, so good",
		[]string{"item=nut|n=1", "error: a row or a comment"}},

	"a label": {"", "Report,Staff / name,pin / ola,x", []string{"name=ola|pin=x"}},
	"labels": {"", "Title:,Staff / Printed by,kari / Printed on,2019-01-01 /  / name,pin / ola,x",
		[]string{"name=ola|pin=x"}},
	"padded labels": {"", "Period,2019-01,, / Report,Staff,, / ,,, / a,b,c,d / 1,2,3,4", []string{"a=1|b=2|c=3|d=4"}},
	"a label as a header": {"", "title,author / Report,kari / Sult,knut",
		[]string{"title=Report|author=kari", "title=Sult|author=knut"}},
	"labels and columns": {"name, pin", "Report,Staff / Acme,Oslo / name,pin / ola,x",
		[]string{"error: above the header", "name=ola|pin=x"}},
	"two headers": {"", "Acme,Oslo / name,pin / ola,x",
		[]string{"error: a row or a header", "error: set the source's columns"}},
	"an unusual header": {"", "Report,Staff / nick,pin / ola,x", []string{"error: a row or a header", "error: two of"}},
	"a secret's name":   {"", "Acme,Oslo / nick,passwd / ola,x", []string{"error: a row or a header", "error: two of"}},
	"one of two headers": {"Acme, Oslo", "Acme,Oslo / name,pin / ola,x",
		[]string{"Acme=name|Oslo=pin", "Acme=ola|Oslo=x"}},
	"a row that decides": {"", "Acme,Oslo / dag,hvem,sum / 1,ola,2",
		[]string{"error: a row or a header", "dag=1|hvem=ola|sum=2"}},
	"unnamed columns":   {"", "user,note,, / ola,a,b,c", []string{"user=ola|note=a|column_3=b|column_4=c"}},
	"padded or unnamed": {"", "a,b,, / ola,x,y,z / kari,x,y,z", []string{"error: a row or a header", "error: two of"}},
	"a statement": {"", "Bank,Acme / Owner,Ola /  / name,type,sum / a,b,1",
		[]string{"error: above the header", "name=a|type=b|sum=1"}},
	"a sentence":        {"", "Printed 1 May, by ola / id,name,pin / a,b,c", []string{"id=a|name=b|pin=c"}},
	"two rows":          {"", ",Who, / id,name,pin / 1,ola,x", []string{"id=1|name=ola|pin=x"}},
	"two rows, columns": {"id, name, pin", "Staff,,Secret / id,name,pin / 1,ola,x", []string{"id=1|name=ola|pin=x"}},
	"a first row with a gap": {"id, name, pin", "a,,x / b,ola,y / 1,kari,z",
		[]string{"id=a|name=|pin=x", "id=b|name=ola|pin=y", "id=1|name=kari|pin=z"}},

	"years": {"", "Shop,2018,2019 / a,1,2 / b,none,n/a / shop,2018,2019",
		[]string{"Shop=a|2018=1|2019=2", "Shop=b|2018=none|2019=n/a"}},
	"renamed years":  {"shop, x, z", "Shop,2018,2019 / a,2018,2019", []string{"shop=a|x=2018|z=2019"}},
	"numbers":        {"", "page,200,404 / a,1,2 / b,none,n/a / c,3,4", slices.Repeat([]string{"error: spelt as in the header"}, 4)},
	"numbers, spelt": {"page, '200', '404'", "page,200,404 / a,1,2", []string{"page=a|200=1|404=2"}},
	"renamed numbers": {"page, ok, gone", "page,200,404 / a,1,2",
		[]string{"error: set the source's columns to its names", "page=a|ok=1|gone=2"}},
}

func headerSource(columns string) string {
	if columns == "" {
		return plainCSV
	}
	return plainCSV + ", columns: [" + columns + "]"
}

func TestHeadersAreToldFromRows(t *testing.T) {
	for name, c := range headerCases {
		t.Run(name, func(t *testing.T) {
			source, path := framingSource(t, "", headerSource(c.columns), strings.ReplaceAll(c.lines, " / ", "\n")+"\n")
			wantParsed(t, source, path, c.want)
		})
	}
}

func TestARestartAmongTheFirstLinesChangesNoRow(t *testing.T) {
	for _, name := range []string{"a first row with a gap", "a label as a header", "a list of columns"} {
		c := headerCases[name]
		source, path := framingSource(t, "", headerSource(c.columns), "")
		dataDir, text := t.TempDir(), ""
		var got []string
		for line := range strings.SplitSeq(c.lines, " / ") {
			text += line + "\n"
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			got = append(got, readOnce(t, source, dataDir)...)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
