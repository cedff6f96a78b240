package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"rke/internal/backup"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"rke": func() { os.Exit(Main(os.Args)) }, "hold-snapshot": holdSnapshot,
	})
}

// holdSnapshot has a snapshot's data on disk until it is interrupted or its input ends, and then logs a line.
// With an argument, it is too busy to notice an interruption.
func holdSnapshot() {
	ctx, inputEnded := context.WithCancel(untilInterrupted())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		inputEnded()
	}()
	_ = backup.InTempDir(func(dir string) error {
		fmt.Println(os.WriteFile(filepath.Join(dir, "snapshot.zip"), nil, 0o600))
		<-ctx.Done()
		fmt.Println(context.Cause(ctx))
		if len(os.Args) > 1 {
			time.Sleep(time.Minute)
		}
		return nil
	})
}

// The scripts name no host but loopback, where port 1 is closed and $API is a stand-in for /version.
func TestScripts(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `{"major": "1", "minor": "34", "gitVersion": "v1.34.9"}`)
	}))
	t.Cleanup(api.Close)
	testscript.Run(t, testscript.Params{
		Dir:   "testdata",
		Setup: func(env *testscript.Env) error { env.Setenv("API", api.URL); return nil },
		Cmds:  map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "expand": expand},
	})
}

// exits CODE PROGRAM ARG... runs a program, which must end with that code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// expand FILE replaces the variables in a file.
func expand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
}
