package snapshot

import (
	"strings"
	"testing"
	"time"

	"rke/internal/pure/machine"
)

func TestScheduleOf(t *testing.T) {
	at := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, want := range map[string]string{
		scheduledName(at, "ours", "a_b"): strings.Trim(machine.LineageMark("ours"), "_"), ScheduledName(at): "",
	} {
		if mark, when, ok := ScheduleOf(name); !ok || mark != want || !when.Equal(at) {
			t.Errorf("%s is read as %q, %s, %t", name, mark, when, ok)
		}
	}
	for _, name := range []string{at.Format(time.RFC3339), "before_etcd", ScheduledName(at) + "_keep"} {
		if _, _, ok := ScheduleOf(name); ok {
			t.Errorf("%s is taken for a scheduled one", name)
		}
	}
}
