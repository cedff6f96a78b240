package ui

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestWrapKeepsCommandsAndLongWordsWhole(t *testing.T) {
	got := wrap("  to mend it, run `rke up --adopt` on averyveryverylongwordindeed now", "    ", 22)
	want := []string{
		"  to mend it, run", "    `rke up --adopt`", "    on", "    averyveryverylongwordindeed", "    now",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFrameSaysWhyATaskWaits(t *testing.T) {
	b := newBoard(time.Now)
	b.begin(&Task{host: "one", what: "Wait for kubelet on one"}, "worker")
	b.begin(&Task{host: "one", what: "Pull busybox on one: it is missing"}, "images")
	b.explain("Wait for kubelet on one", "the port is closed")
	frame := b.frame(80, 10)
	if len(frame) != 4 || strings.TrimSpace(frame[2]) != "the port is closed" || strings.Contains(frame[3], "missing") {
		t.Errorf("the frame is:\n%s", strings.Join(frame, "\n"))
	}
	if low := b.frame(80, 3); len(low) > 3 {
		t.Errorf("%d lines are drawn in 3", len(low))
	}
}
