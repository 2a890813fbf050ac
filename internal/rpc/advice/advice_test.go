package advice

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestOnlyTheArgumentsAreWorded(t *testing.T) {
	inner := Errorf("open %s: %w; choose another %s, or use %s", "Config.Dir --dir", io.EOF, Dir, Command("kill", "x"))
	err := errors.Join(errors.New("see `topo kill x`"), fmt.Errorf("Config.Dir: %w", Errorf("%v", inner)))
	const start = "see `topo kill x`\nConfig.Dir: open Config.Dir --dir: EOF; choose another "
	for end, err := range map[string]error{
		"Config.Dir, or use `topo kill x`": err,
		"--dir, or use `topo kill x`":      ForCLI(ForGo(err)),
		"Config.Dir, or use Client.Kill":   ForGo(err),
	} {
		if err.Error() != start+end {
			t.Errorf("got %q, want %q", err, start+end)
		}
	}
	if !errors.Is(ForGo(inner), io.EOF) || ForGo(nil) != nil {
		t.Error("the cause is lost, or nil has become an error")
	}
}

func TestAStatusHasTheCommandsWordsAndGosAsADetail(t *testing.T) {
	s := status.Convert(Statusf(codes.NotFound, "give %s", Certs))
	if got := ForGo(FromStatus(s)).Error(); s.Message() != "give --certs" || got != "give Config.Certs" {
		t.Errorf("the message is %q, and for Go %q", s.Message(), got)
	}
	if got := ForGo(FromStatus(status.New(codes.NotFound, "100% --certs"))).Error(); got != "100% --certs" {
		t.Errorf("a status without the detail became %q", got)
	}
}
