package ui

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/mattn/go-runewidth"
)

func TestOutputInAPipe(t *testing.T) {
	for want, o := range map[string]Options{
		`^time="[^"]+" level=info msg="\[etcd\] Starting on a"\n$`:             {},
		`^time=.* level=debug msg=detail\ntime=.* level=info .*\n$`:            {Debug: true},
		`^\{"level":"info","msg":"\[etcd\] Starting on a","time":"[^"]+"\}\n$`: {Format: "json"},
		`^$`: {Quiet: true, Debug: true},
	} {
		out, err := os.Create(filepath.Join(t.TempDir(), "out"))
		if err != nil {
			t.Fatal(err)
		}
		log := NewLogger(out, o)
		p := NewProgress(out, log)
		log.Debug("detail")
		task := p.Begin("etcd", "a", "Starting on a")
		task.Bytes(1, 2)
		task.End(nil)
		p.Close()
		got, err := os.ReadFile(out.Name())
		if err = errors.Join(err, out.Close()); err != nil || !regexp.MustCompile(want).Match(got) {
			t.Errorf("%+v printed %q (%v)", o, got, err)
		}
	}
}

func TestTable(t *testing.T) {
	var got strings.Builder
	if err := Table(&got, []string{"HOST", "NOTE"}, [][]string{{"node-one", "a\tb\nc"}, {"n2", ""}}); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff("HOST      NOTE\nnode-one  a b c\nn2\n", got.String()); diff != "" {
		t.Error(diff)
	}
}

func TestFrameFitsAnyTerminal(t *testing.T) {
	b := newBoard(time.Now)
	for i := range 1000 {
		task := &Task{
			host: fmt.Sprintf("worker-%d.eu-west-1.compute.internal", i),
			what: "Pulling\n日本語 " + strings.Repeat("x", i*9),
		}
		b.begin(task, "images")
		b.advance(task, 5<<20, int64(i%2)<<30)
	}
	for width := 1; width < 200; width++ {
		lines := b.frame(width, 10)
		if len(lines) != 10 || width > 20 && lines[9] != "  and 992 more" {
			t.Fatalf("width %d: %q", width, lines)
		}
		for _, line := range lines {
			if runewidth.StringWidth(line) > width || strings.Contains(line, "\n") {
				t.Fatalf("width %d: %q", width, line)
			}
		}
	}
}

func TestSummaryCountsOverlapOnceAndGapsNever(t *testing.T) {
	var now time.Time
	b := newBoard(func() time.Time { return now })
	first, second, third := &Task{}, &Task{}, &Task{}
	for _, event := range []func(){
		func() { b.begin(first, "etcd") },
		func() { b.begin(second, "etcd") },
		func() { b.end(first, nil); b.end(first, nil) },
		func() { b.end(second, errors.New("no")) },
		func() { b.begin(third, "etcd") },
	} {
		event()
		now = now.Add(time.Second)
	}
	want := [][]string{{"etcd", "4.0s", "3, 1 failed, 1 unfinished"}, {"total", "5.0s", ""}}
	if diff := cmp.Diff(want, b.summary()); diff != "" {
		t.Error(diff)
	}
}
