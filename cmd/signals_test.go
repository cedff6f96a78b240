//go:build unix

package cmd

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// holder is a running holdSnapshot.
type holder struct {
	*exec.Cmd
	input, output io.Closer
	lines         *bufio.Scanner
}

func startHolder(t *testing.T, command ...string) holder {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	input, errIn := cmd.StdinPipe()
	output, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	h := holder{cmd, input, output, bufio.NewScanner(output)}
	if line := h.line(); line != "<nil>" {
		t.Fatalf("it began with %q", line)
	}
	return h
}

func (h holder) line() string {
	h.lines.Scan()
	return h.lines.Text()
}

func (h holder) send(s syscall.Signal) { _ = h.Process.Signal(s) }

func TestNoEndLeavesASnapshotBehind(t *testing.T) {
	for name, c := range map[string]struct {
		command string
		end     func(*testing.T, holder)
		code    int
	}{
		"a hangup": {command: "hold-snapshot", end: func(_ *testing.T, h holder) { h.send(syscall.SIGHUP) }},
		"a hangup under nohup": {command: "nohup hold-snapshot", end: func(t *testing.T, h holder) {
			h.send(syscall.SIGHUP)
			if _ = h.input.Close(); strings.Contains(h.line(), "interrupted") {
				t.Error("it was interrupted")
			}
		}},
		"a closed pipe": {command: "hold-snapshot", end: func(_ *testing.T, h holder) {
			_, _ = h.output.Close(), h.input.Close()
		}},
		"a second Ctrl-C": {command: "hold-snapshot busy", code: 130, end: func(_ *testing.T, h holder) {
			h.send(syscall.SIGINT)
			h.line()
			h.send(syscall.SIGINT)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "a hangup" && signal.Ignored(syscall.SIGHUP) {
				t.Skip("the tests themselves run under nohup")
			}
			dir := t.TempDir()
			t.Setenv("TMPDIR", dir)
			h := startHolder(t, strings.Fields(c.command)...)
			c.end(t, h)
			err := h.Wait()
			if left, _ := os.ReadDir(dir); len(left) > 0 || h.ProcessState.ExitCode() != c.code {
				t.Errorf("it ended with %v, and left %v", err, left)
			}
		})
	}
}

func TestNextCommandDeletesWhatAKillLeft(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	if err := os.MkdirAll(filepath.Join(dir, "rke-snapshot-2026", "mine"), 0o700); err != nil {
		t.Fatal(err)
	}
	afterACommand := func() int {
		_ = exec.CommandContext(t.Context(), "rke", "status", "--config", filepath.Join(dir, "absent.yml")).Run()
		left, _ := os.ReadDir(dir)
		return len(left)
	}
	h := startHolder(t, "hold-snapshot")
	if left := afterACommand(); left != 2 {
		t.Errorf("%d directories are left of the user's and a live one", left)
	}
	h.send(syscall.SIGKILL)
	_ = h.Wait()
	if left := afterACommand(); left != 1 {
		t.Errorf("%d directories are left, want only the user's", left)
	}
}
