package ui

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"
)

// board records what runs, and how long each phase has taken.
type board struct {
	now   func() time.Time
	began time.Time

	mu      sync.Mutex
	running []*Task // oldest first: what has waited longest matters most
	phases  []*phase
}

// phase counts the time during which any of its tasks ran, since phases overlap and resume.
type phase struct {
	name                   string
	running, steps, failed int
	since                  time.Time
	busy                   time.Duration
}

func newBoard(now func() time.Time) *board { return &board{now: now, began: now()} }

func (b *board) begin(t *Task, name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.IndexFunc(b.phases, func(p *phase) bool { return p.name == name })
	if i < 0 {
		i, b.phases = len(b.phases), append(b.phases, &phase{name: name})
	}
	t.phase, t.began = b.phases[i], b.now()
	if t.phase.running == 0 {
		t.phase.since = t.began
	}
	t.phase.running++
	t.phase.steps++
	b.running = append(b.running, t)
}

func (b *board) advance(t *Task, done, total int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t.done, t.total = done, total
}

func (b *board) explain(what, why string) (found bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range b.running {
		if t.what == what {
			t.why, found = why, true
		}
	}
	return found
}

func (b *board) end(t *Task, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.Index(b.running, t)
	if i < 0 {
		return
	}
	b.running = slices.Delete(b.running, i, i+1)
	if err != nil {
		t.phase.failed++
	}
	if t.phase.running--; t.phase.running == 0 {
		t.phase.busy += b.now().Sub(t.phase.since)
	}
}

func (b *board) idle() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.running) == 0
}

func (b *board) summary() (rows [][]string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.phases) == 0 {
		return nil
	}
	for _, p := range b.phases {
		busy, steps := p.busy, strconv.Itoa(p.steps)
		if p.failed > 0 {
			steps += fmt.Sprintf(", %d failed", p.failed)
		}
		if p.running > 0 {
			busy += b.now().Sub(p.since)
			steps += fmt.Sprintf(", %d unfinished", p.running)
		}
		rows = append(rows, []string{p.name, formatDuration(busy), steps})
	}
	return append(rows, []string{"total", formatDuration(b.now().Sub(b.began)), ""})
}

func formatDuration(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}
