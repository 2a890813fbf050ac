package format

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/topo/topo/logs/internal/logtime"
)

const (
	notice = "facility=user|level=notice|" // <13>
	dated  = "<13>Apr  2 08:30:01 "
	noted  = notice + "time=Apr  2 08:30:01|"
	modern = "<13>1 2026-04-02T08:30:01Z "
	zoned  = notice + "time=2026-04-02T08:30:01Z|"
)

var syslogCases = map[string]string{
	// RFC 3164, and daemons' files.
	"<34>Oct 11 22:14:15 web1 su: 'su root' failed: x\n": "facility=auth|level=crit|time=Oct 11 22:14:15|host=web1|app=su|" +
		"message='su root' failed: x",
	"Jun  9 06:06:20 web1 sshd(pam_unix)[19939]: a\nb": "time=Jun  9 06:06:20|host=web1|app=sshd(pam_unix)|pid=19939|message=a\nb",
	"<0>Jun 09 06:06:20 cron[7]: local\x00\n":          "facility=kern|level=emerg|time=Jun 09 06:06:20|app=cron|pid=7|message=local",
	"Jul  1 09:00:55 mac Google Chrome[88]: x":         "time=Jul  1 09:00:55|host=mac|app=Google Chrome|pid=88|message=x",
	"Jul  1 09:00:55 fe80:: last message repeated: 2":  "time=Jul  1 09:00:55|host=fe80::|message=last message repeated: 2",
	"2026-03-14T09:02:11.5+08:00 web1 kernel: [1.2] x": "time=2026-03-14T09:02:11.5+08:00|host=web1|app=kernel|message=[1.2] x",
	"<13>  Apr 2 08:30:01.250 h a: \ufeffm":            notice + "time=Apr 2 08:30:01.250|host=h|app=a|message=m",
	"26 " + dated + "h a: m":                           noted + "host=h|app=a|message=m",

	// Hosts and tags, and what only looks like one.
	dated + "h hub.test:5000/cart:2.1[9]: m":      noted + "host=h|app=hub.test:5000/cart:2.1|pid=9|message=m",
	dated + "cart:2.1[9]: m":                      noted + "app=cart:2.1|pid=9|message=m",
	dated + "h cart:2.1: m":                       noted + "host=h|app=cart:2.1|message=m",
	dated + "h a[9] m":                            noted + "host=h|app=a|pid=9|message=m",
	dated + "h a[]: m":                            noted + "host=h|app=a|message=m",
	dated + "h kernel:[1.2] m":                    noted + "host=h|app=kernel|message=[1.2] m",
	dated + "h a: b[9]: m":                        noted + "host=h|app=a|message=b[9]: m",
	dated + "h gdm-password][9]: m":               noted + "host=h|app=gdm-password]|pid=9|message=m",
	dated + "2001:db8::1 a: m":                    noted + "host=2001:db8::1|app=a|message=m",
	dated + "- a: m":                              noted + "app=a|message=m",
	dated + "CAT a[9]: m":                         noted + "host=CAT|app=a|pid=9|message=m",
	dated + "CRON: m":                             noted + "app=CRON|message=m",
	dated + "mail.info a: m":                      noted + "host=mail.info|app=a|message=m",
	dated + `h {"a":"b"}`:                         noted + `host=h|message={"a":"b"}`,
	dated + `{"a": "b"}`:                          noted + `message={"a": "b"}`,
	dated + `h @cee: {"a":1}`:                     noted + `host=h|message=@cee: {"a":1}`,
	dated + "h src=a:b c":                         noted + "host=h|message=src=a:b c",
	dated + "h https://a.test/b: gone":            noted + "host=h|message=https://a.test/b: gone",
	dated + "h db:5432 is down":                   noted + "host=h|message=db:5432 is down",
	dated + "h aa:bb:cc:dd:ee:ff joined":          noted + "host=h|message=aa:bb:cc:dd:ee:ff joined",
	dated + "h 192.0.2.1: gone":                   noted + "host=h|message=192.0.2.1: gone",
	dated + `h C:\temp is full`:                   noted + `host=h|message=C:\temp is full`,
	dated + "h lost the slot[3]: x":               noted + "host=h|message=lost the slot[3]: x",
	dated + "last message repeated 2 times":       noted + "message=last message repeated 2 times",
	dated + "h CEF:0|A|B c|1|2|d|3|e=f":           noted + "host=h|message=CEF:0|A|B c|1|2|d|3|e=f",
	dated + "h CEF: 0|A|B|":                       noted + "host=h|message=CEF: 0|A|B|",
	dated + "LEEF:1.0|A|B c|":                     noted + "message=LEEF:1.0|A|B c|",
	dated + "pa1 1,2026/04/02 08:30:01,7,TRAFFIC": noted + "host=pa1|message=1,2026/04/02 08:30:01,7,TRAFFIC",

	// No time.
	"<13>Fan 2 has stopped":    notice + "message=Fan 2 has stopped",
	"<13>Warning: fan 2":       notice + "message=Warning: fan 2",
	"<13>404: not found":       notice + "message=404: not found",
	"<13>1 fan has stopped":    notice + "message=1 fan has stopped",
	"<13>May I help":           notice + "message=May I help",
	"<13>a[9]: m":              notice + "app=a|pid=9|message=m",
	"<13>h a[9]: m":            notice + "host=h|app=a|pid=9|message=m",
	"<13>CEF:0|A|B|":           notice + "message=CEF:0|A|B|",
	"<13>time=3ms path=/":      notice + "message=time=3ms path=/",
	"<13>":                     notice + "message=",
	"dhcp,info lease assigned": "message=dhcp,info lease assigned",
	"-- Boot 5f3a --":          "message=-- Boot 5f3a --",

	// Years and zones.
	"Apr  2 08:30:01 2048 bytes read":                    "time=Apr  2 08:30:01|message=2048 bytes read",
	"Apr  2 08:30:01 2000 rows deleted: ok":              "time=Apr  2 08:30:01|message=2000 rows deleted: ok",
	"Apr  2 08:30:01 12 new jobs":                        "time=Apr  2 08:30:01|message=12 new jobs",
	"Apr  2 08:30:01 2021 sw-3 link down":                "time=Apr  2 08:30:01 2021|host=sw-3|message=link down",
	"Apr  2 08:30:01 2021 core kernel: m":                "time=Apr  2 08:30:01 2021|host=core|app=kernel|message=m",
	"Apr  2 08:30:01.250 2021  mx1 mgd[9]: UI_COMMIT: m": "time=Apr  2 08:30:01.250 2021|host=mx1|app=mgd|pid=9|message=UI_COMMIT: m",
	"Apr  2 08:30:01 EST 2021 h a: m":                    "time=Apr  2 08:30:01 EST 2021|host=h|app=a|message=m",
	"Apr  2 08:30:01 CET h a[9]: m":                      "time=Apr  2 08:30:01 CET|host=h|app=a|pid=9|message=m",
	"2026-04-02T08:30:01Z 2021 a: m":                     "time=2026-04-02T08:30:01Z|host=2021|app=a|message=m",
	"2026:04:02-08:30:01 utm a[9]: m":                    "time=2026:04:02-08:30:01|host=utm|app=a|pid=9|message=m",
	"Thu 2026-04-02 08:30:01 +03 h a[9]: m":              "time=2026-04-02 08:30:01 +03|host=h|app=a|pid=9|message=m",
	"1775118601.250000 h a[9]: m":                        "time=1775118601.250000|host=h|app=a|pid=9|message=m",

	// Cisco.
	"<13>7: .Apr  2 08:30:01.250: %SYS-5-RELOAD: m": notice + "sequence=7|time=Apr  2 08:30:01.250|app=%SYS-5-RELOAD|message=m",
	"<13>7: r1: 000012: Apr  2 2021 08:30:01 CEST: %SYS-5-RELOAD: m": notice + "sequence=7|host=r1|sequence.2=000012|" +
		"time=Apr  2 2021 08:30:01 CEST|app=%SYS-5-RELOAD|message=m",
	"<13>7: Apr  2 08:30:01 Oslo: IP ARP: m":          notice + "sequence=7|time=Apr  2 08:30:01|message=IP ARP: m",
	"<13>7: 00:20:10: %SYS-5-RELOAD: m":               notice + "sequence=7|uptime=00:20:10|app=%SYS-5-RELOAD|message=m",
	"<13>7: 2w3d: %SYS-5-RELOAD: m":                   notice + "sequence=7|uptime=2w3d|app=%SYS-5-RELOAD|message=m",
	"<13>7: r1: %SYS-5-RELOAD: m":                     notice + "sequence=7|host=r1|app=%SYS-5-RELOAD|message=m",
	"*Apr  2 08:30:01.250: %SYS-5-RELOAD: m":          "time=Apr  2 08:30:01.250|app=%SYS-5-RELOAD|message=m",
	"<13>: 2021 Apr  2 08:30:01 UTC: %VPC-2-PEER: m":  notice + "time=2021 Apr  2 08:30:01 UTC|app=%VPC-2-PEER|message=m",
	"2021 Apr  2 08:30:01 n9k %VPC-2-PEER: m":         "time=2021 Apr  2 08:30:01|host=n9k|app=%VPC-2-PEER|message=m",
	"<13>Apr 02 2021 08:30:01: %ASA-4-106023: m":      notice + "time=Apr 02 2021 08:30:01|app=%ASA-4-106023|message=m",
	"<13>Apr 02 2021 08:30:01 fw : %ASA-4-106023: m":  notice + "time=Apr 02 2021 08:30:01|host=fw|app=%ASA-4-106023|message=m",
	"<13>Apr 02 2021 08:30:01 FW: %ASA-4-106023: m":   notice + "time=Apr 02 2021 08:30:01|host=FW|app=%ASA-4-106023|message=m",
	"<13>:Apr 02 2021 08:30:01 fw : %ASA-4-106023: m": notice + "time=Apr 02 2021 08:30:01|host=fw|app=%ASA-4-106023|message=m",
	"<13>%ASA-4-106023: m":                            notice + "app=%ASA-4-106023|message=m",
	"<13>fw %ASA-4-106023: m":                         notice + "host=fw|app=%ASA-4-106023|message=m",
	"<13>7: pe1 RP/0/RP0/CPU0:Apr  2 08:30:01.250 : bgp[9]: %ROUTING-BGP-5-ADJCHANGE : m": notice + "sequence=7|host=pe1|" +
		"node=RP/0/RP0/CPU0|time=Apr  2 08:30:01.250|app=bgp|pid=9|message=%ROUTING-BGP-5-ADJCHANGE : m",
	"<13>wlc: *task_1: Apr 02 08:30:01.250: %APF-4-X: m": notice + "host=wlc|thread=task_1|time=Apr 02 08:30:01.250|app=%APF-4-X|message=m",
	dated + "r1 7: Apr  2 06:30:00.250: %SYS-5-RELOAD: m": noted + "host=r1|sequence=7|device_time=Apr  2 06:30:00.250|" +
		"app=%SYS-5-RELOAD|message=m",
	"<13>cron: Apr  2 08:30:01 is the next run": notice + "message=cron: Apr  2 08:30:01 is the next run",

	"<13>00:20:10: %SYS-5-RELOAD: m": notice + "uptime=00:20:10|app=%SYS-5-RELOAD|message=m",
	"<13>00:20:10: m":                notice + "message=00:20:10: m",

	// Other devices.
	`date=2026-04-02,time=08:30:01,devname="fg",tz="+0200"`: `time=2026-04-02 08:30:01 +0200|host=fg|` +
		`message=date=2026-04-02,time=08:30:01,devname="fg",tz="+0200"`,
	dated + "h\ta: m": noted + "host=h|app=a|message=m",
	"<13>Apr  2 2021 08:30:01+08:00 s57 %%01IFNET/4/IF_STATE(l)[3]:Port 1: down": notice + "time=Apr  2 2021 08:30:01+08:00|" +
		"host=s57|app=%%01IFNET/4/IF_STATE(l)|sequence=3|message=Port 1: down",
	"<13>Apr  2 08:30:01 2021 h3c %%10SHELL/5/SHELL_LOGIN: m": notice + "time=Apr  2 08:30:01 2021|host=h3c|" +
		"app=%%10SHELL/5/SHELL_LOGIN|message=m",
	`<13>date=2026-04-02 time=08:30:01 devname="fg 1" eventtime=1775111401000000000 tz="+0200" msg="time=1"`: notice +
		`time=2026-04-02 08:30:01 +0200|host=fg 1|` +
		`message=date=2026-04-02 time=08:30:01 devname="fg 1" eventtime=1775111401000000000 tz="+0200" msg="time=1"`,
	"date=2026-04-02 time=08:30:01 eventtime=1775111401": "time=1775111401.0|message=date=2026-04-02 time=08:30:01 eventtime=1775111401",
	`<13>id=fw time="2026-04-02 08:30:01 UTC"`:           notice + `time=2026-04-02 08:30:01 UTC|message=id=fw time="2026-04-02 08:30:01 UTC"`,
	dated + "ap1 02a1b2c3d4e5,U6-6.5+1: hostapd[9]: m":   noted + "host=ap1|device=02a1b2c3d4e5,U6-6.5+1|app=hostapd|pid=9|message=m",
	dated + `("U7,02a1b2c3d4e5,v3") kernel: m`:           noted + "device=U7,02a1b2c3d4e5,v3|app=kernel|message=m",
	"<13>sw 02a1b2c3d4e5,USW-1.8: NETDEV: m":             notice + "host=sw|device=02a1b2c3d4e5,USW-1.8|app=NETDEV|message=m",
	dated + "UDM UDM systemd[1]: m":                      noted + "host=UDM|app=systemd|pid=1|message=m",
	dated + "MikroTik user kim logged in":                noted + "host=MikroTik|message=user kim logged in",
	"<13>2026-04-02T08:30:01Z esx1 Vpxa: info vpxa[9] m": zoned + "host=esx1|app=Vpxa|message=info vpxa[9] m",
	"2026-04-02T08:30:01Z No(13) Hostd[9]: m":            "time=2026-04-02T08:30:01Z|" + notice + "app=Hostd|pid=9|message=m",
	"2026-04-02T08:30:01Z app[web.1]: m":                 "time=2026-04-02T08:30:01Z|app=app|pid=web.1|message=m",
	"Apr  2 08:30:01 (none) user.warn kernel: m":         "time=Apr  2 08:30:01|host=(none)|facility=user|level=warning|app=kernel|message=m",
	"Thu Apr  2 08:30:01 2026 user.notice a[9]: m":       "time=Apr  2 08:30:01 2026|" + notice + "app=a|pid=9|message=m",
	"Apr  2 08:30:01 <user.notice> h a[9]: m":            "time=Apr  2 08:30:01|" + notice + "host=h|app=a|pid=9|message=m",
	dated + "f5 notice tmm[9]: m":                        noted + "host=f5|app=tmm|pid=9|message=m",

	// RFC 5424, and what passes for it.
	"<191>1 2026-03-14T09:02:11Z web1 shop 41 ID7 - \ufeff航班": "facility=local7|level=debug|time=2026-03-14T09:02:11Z|" +
		"host=web1|app=shop|pid=41|msgid=ID7|message=航班",
	`<13>1 - - - - - [a@1 p="x\"\]\\ \n" q=""][origin ip="1" ip="2"][e] [not data]`: notice +
		`a@1.p=x"]\ \n|a@1.q=|origin.ip=1|origin.ip.2=2|e=|message=[not data]`,
	"<13>1 - - - - - -":                         notice + "message=",
	"52 " + modern + "h app run.2 - Done":       zoned + "host=h|app=app|pid=run.2|message=Done",
	modern + "h app run.2 -":                    zoned + "host=h|app=app|pid=run.2|message=",
	modern + "h a - - [job-4] m":                zoned + "host=h|app=a|message=[job-4] m",
	modern + "h a - - [job@1] m":                zoned + "host=h|app=a|job@1=|message=m",
	modern + "h a - - --> m":                    zoned + "host=h|app=a|message=--> m",
	modern + `h a 9 - [act:"Drop"; n:"1"]`:      zoned + `host=h|app=a|pid=9|message=[act:"Drop"; n:"1"]`,
	modern + `h a - - [a b="c" d="e]`:           zoned + `host=h|app=a|message=[a b="c" d="e]`,
	modern + "h a[9]: 3 of 4 done":              zoned + "host=h|app=a|pid=9|message=3 of 4 done",
	modern + "h the fan has stopped":            zoned + "host=h|message=the fan has stopped",
	"<13>1 1775118601.25 mx1 flows a=1 b=2 c=3": notice + "time=1775118601.25|host=mx1|message=flows a=1 b=2 c=3",
	modern + "h a 9 ID7 m":                      zoned + "host=h|app=a|pid=9|msgid=ID7|message=m",
	modern + "h a - Fan stopped":                zoned + "host=h|message=a - Fan stopped",

	"<192>Oct 11 22:14:15 h a: m": "error: priority",
	"hello":                       "error: does not begin with a time",
	"12: hello":                   "error: does not begin with a time",
	"9775118601.25 h a: m":        "error: does not begin with a time",
	"<13>1 - host":                "error: lacks one of",
}

func TestSyslog(t *testing.T) {
	for text, want := range syslogCases {
		expect(t, Syslog{}, text, want)
	}
	expect(t, Syslog{}, "<13>1 - - - - - [a"+strings.Repeat(` b=""`, MaxMembers+1)+"]", "error: more than 10000 parameters")
}

// The format decides where a time ends, and the layout must then read all of it.
func TestEachTimeThatSyslogFindsIsReadable(t *testing.T) {
	times, err := logtime.New("syslog", time.UTC, 2026)
	if err != nil {
		t.Fatal(err)
	}
	for text := range syslogCases {
		members, _ := Syslog{}.Split(nil, text)
		for _, m := range members {
			if m.Name != "time" {
				continue
			}
			if _, err := times.Parse(m.Value, time.Time{}); err != nil {
				t.Errorf("%q: %v", text, err)
			}
		}
	}
}

// A reader that began again at each byte would take days over these.
func TestHostileSyslogTakesLinearTime(t *testing.T) {
	for _, start := range []string{"<13>", dated, dated + "h ", modern + "h a - - "} {
		for _, unit := range []string{"1", "1: ", "a=b ", "a:", "a,", "[a ", " ", "A ", `\"`} {
			if _, err := (Syslog{}).Split(nil, start+strings.Repeat(unit, 1<<20)+"."); err != nil {
				t.Errorf("%q, then %q: %v", start, unit, err)
			}
		}
	}
}

// FuzzSyslog checks that a record with a priority is read, and that its message is the end of its text.
func FuzzSyslog(f *testing.F) {
	for text := range syslogCases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		members := checkMembers(t, Syslog{}, text)
		if len(members) == 0 {
			if strings.HasPrefix(text, "<13>") && !strings.HasPrefix(strings.TrimLeft(text[4:], " \t"), "1 ") {
				t.Fatal("the record is refused")
			}
		} else if last := members[len(members)-1]; last.Name != "message" ||
			!strings.HasSuffix(strings.TrimRight(text, " \r\n\x00"), last.Value) {
			t.Fatalf("the last member is %+v", last)
		}
	})
}
