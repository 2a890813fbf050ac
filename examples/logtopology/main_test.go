package main

import (
	"database/sql"
	"errors"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){name: main}) }

func TestCommands(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true, Setup: func(env *testscript.Env) error {
		env.Setenv("GORACE", "atexit_sleep_ms=0") // or each command takes a second longer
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
