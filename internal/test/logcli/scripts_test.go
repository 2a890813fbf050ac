// Package logcli tests the program in examples/logtopology as its users run it: by the scripts in testdata, and by the demo.
package logcli

import (
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/topo/topo/internal/testkit/testserver"
	_ "github.com/topo/topo/logs/cli" // for the SQLite driver, and so that a changed command runs the tests again
)

func TestCommands(t *testing.T) {
	const program = "../../../examples/logtopology"
	if _, err := os.Stat(program + "/main.go"); err != nil { // so that go test's cache notices a change
		t.Fatal(err)
	}
	bin := t.TempDir()
	if err := testserver.Build(bin, program); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true, Setup: func(env *testscript.Env) error {
		env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
		env.Setenv("TZ", "UTC")
		return nil
	}, Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "delete": deleteRow}})
}

// exits is the command `exits STATUS PROGRAM ARGS...`, which is exec for a program that must fail with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("the command ended with %v, want status %s", err, args[0])
	}
}

// deleteRow is the command `delete DATABASE TEXT`, which deletes the one row of log_other that has the text.
func deleteRow(ts *testscript.TestScript, _ bool, args []string) {
	db, err := sql.Open("sqlite", ts.MkAbs(args[0]))
	ts.Check(err)
	defer db.Close()
	result, err := db.Exec("DELETE FROM log_other WHERE instr(json, ?)", args[1])
	ts.Check(err)
	if n, _ := result.RowsAffected(); n != 1 {
		ts.Fatalf("%d rows have that text", n)
	}
}
