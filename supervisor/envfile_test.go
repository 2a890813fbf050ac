package supervisor

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestEnvFileAsPeopleSaveIt(t *testing.T) {
	const clean = "A=one two\nB=x=#$y\nC=\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, file := range []string{
		clean, utf16, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"),
		"# the store\n\n  export A = \"one two\" \nB='x=#$y'\nC=\"\"",
		"; the store\nexport\tA=one two # or \"three\"\n\ufeffB=\"x=#$y\" #as in \"b\"\nC= # none",
	} {
		env, err := parseEnv(strings.NewReader(file))
		if want := []string{"A=one two", "B=x=#$y", "C="}; err != nil || !slices.Equal(env, want) {
			t.Errorf("%q gives %q, %v", file, env, err)
		}
	}
	env, err := parseEnv(strings.NewReader("KEY=\"BEGIN\r\n# a=\r\nEND\"\r\n" + `JSON="{"a": "\n"}"` + "\nD=#1"))
	if want := []string{"KEY=BEGIN\n# a=\nEND", `JSON={"a": "\n"}`, "D=#1"}; err != nil || !slices.Equal(env, want) {
		t.Errorf("got %q, %v", env, err)
	}
	for _, line := range []string{
		"hunter2", "A: hunter2=", `A="hunter2`, "=hunter2", "TOPO_TICKET=hunter2", "A=“hunter2”", "A=hunter2 #1", `A="`,
		"A=\"hunter2\nB=\"b\"", `A="hunter2" b`,
	} {
		_, err := parseEnv(strings.NewReader("OK=1\n" + line))
		if err == nil || !strings.Contains(err.Error(), "line 2") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want its number and not its text", line, err)
		}
	}
}
