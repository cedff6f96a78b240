//go:build linux

package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// runLimit ends a hung program while there is still time to show its output.
const runLimit = 30 * time.Minute

// Result is what a program did.
type Result struct {
	Command        string
	Stdout, Stderr string
	Output         string // both streams, as they came
	Code           int    // -1 if a signal ended it
	Took           time.Duration
	PeakMemory     int64 // resident bytes
}

// Err is nil if the program succeeded, and otherwise holds its output.
func (r Result) Err() error {
	if r.Code == 0 {
		return nil
	}
	return fmt.Errorf("%s: exit code %d\n%s", r.Command, r.Code, r.Output)
}

// Must fails the test unless the program succeeded and printed each of the texts.
func (r Result) Must(t testing.TB, texts ...string) Result {
	t.Helper()
	NoError(t, r.Err())
	return r.Says(t, texts...)
}

// MustFail fails the test unless the program failed and printed each of the texts.
func (r Result) MustFail(t testing.TB, texts ...string) Result {
	t.Helper()
	if r.Code == 0 {
		t.Fatalf("%s succeeded, but should have failed\n%s", r.Command, r.Output)
	}
	return r.Says(t, texts...)
}

// Says fails the test unless the program printed each of the texts.
func (r Result) Says(t testing.TB, texts ...string) Result {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Output, text) {
			t.Fatalf("%s did not print %q\n%s", r.Command, text, r.Output)
		}
	}
	return r
}

// JSON decodes the standard output.
func (r Result) JSON(t testing.TB, into any) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), into); err != nil {
		t.Fatalf("%s printed no such JSON: %v\n%s", r.Command, err, r.Output)
	}
}

// Log puts the result in the test's log.
func (r Result) Log(t testing.TB, title string) {
	t.Helper()
	t.Logf("%s: exit code %d after %.1f s\n%s", title, r.Code, r.Took.Seconds(), r.Output)
}

// Process is a program that runs in the background.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
	output         transcript
	seen           int // how much of the output AwaitOutput has passed
	done           chan struct{}
	result         Result
}

// Start starts the command, and kills it at the end of the test if it still runs.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := launch(cmd)
	NoError(t, err)
	t.Cleanup(func() { p.Kill() })
	return p
}

// Run runs the command to its end, whatever its exit code.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	result, err := tryRun(cmd)
	NoError(t, err)
	return result
}

func tryRun(cmd *exec.Cmd) (Result, error) {
	p, err := launch(cmd)
	if err != nil {
		return Result{}, err
	}
	return p.wait()
}

// stdoutOf returns the trimmed output of a command that should succeed.
func stdoutOf(cmd *exec.Cmd) (string, error) {
	result, err := tryRun(cmd)
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(result.Stdout), result.Err()
}

func launch(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&p.stdout, &p.output), io.MultiWriter(&p.stderr, &p.output)
	cmd.WaitDelay = 5 * time.Second
	// A session of its own keeps prompts away from the terminal of whoever runs the tests.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go p.reap(began)
	return p, nil
}

func (p *Process) reap(began time.Time) {
	defer close(p.done)
	_ = p.cmd.Wait() // the exit code says it all
	p.result = Result{
		Command: strings.Join(p.cmd.Args, " "), Code: p.cmd.ProcessState.ExitCode(), Took: time.Since(began),
		Stdout: p.stdout.String(), Stderr: p.stderr.String(), Output: p.Output(),
	}
	if usage, ok := p.cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
		p.result.PeakMemory = usage.Maxrss * 1024
	}
}

// Output is all that the program has printed so far.
func (p *Process) Output() string { return p.output.String() }

// Done is closed when the program has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// AwaitOutput returns as soon as the program prints the text, after what the previous call found.
func (p *Process) AwaitOutput(t testing.TB, text string) {
	t.Helper()
	if !p.Prints(text) {
		t.Fatalf("%s did not print %q\n%s", strings.Join(p.cmd.Args, " "), text, p.Output())
	}
}

// Prints is AwaitOutput for sweeps: it reports false if the program ends first.
// With "\n" it waits for the next line.
func (p *Process) Prints(text string) bool {
	deadline := time.After(runLimit)
	for ended := false; ; {
		grown := p.output.grown()
		if at := strings.Index(p.Output()[p.seen:], text); at >= 0 {
			p.seen += at + len(text)
			return true
		}
		if ended {
			return false
		}
		select {
		case <-grown:
		case <-p.done:
			ended = true
		case <-deadline:
			return false
		}
	}
}

// Signal sends the program a signal, such as os.Interrupt.
func (p *Process) Signal(t testing.TB, signal os.Signal) {
	t.Helper()
	NoError(t, p.cmd.Process.Signal(signal))
}

// Kill is kill -9.
func (p *Process) Kill() Result {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.done
	return p.result
}

// Wait waits for the program's end, whatever its exit code.
func (p *Process) Wait(t testing.TB) Result {
	t.Helper()
	result, err := p.wait()
	NoError(t, err)
	return result
}

func (p *Process) wait() (Result, error) {
	select {
	case <-p.done:
		return p.result, nil
	case <-time.After(runLimit):
		return Result{}, fmt.Errorf("killed after %s: %w", runLimit, p.Kill().Err())
	}
}

// transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
	next chan struct{}
}

func (s *transcript) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
	return s.text.Write(data)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// grown is closed by the next write.
func (s *transcript) grown() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}
