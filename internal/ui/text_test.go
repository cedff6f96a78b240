package ui

import (
	"slices"
	"testing"
)

func TestWrapKeepsCommandsAndLongWordsWhole(t *testing.T) {
	got := wrap("  to mend it, run `rke up --adopt` on averyveryverylongwordindeed now", "    ", 22)
	want := []string{"  to mend it, run", "    `rke up --adopt`", "    on", "    averyveryverylongwordindeed", "    now"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
