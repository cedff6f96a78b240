package ui

import (
	"fmt"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

const (
	maxRows  = 16
	maxWidth = 132
	barWidth = 12
)

// frame lays out a heading and the oldest tasks, in at most height lines that are narrower than width.
func (b *board) frame(width, height int) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	width, now := min(width-1, maxWidth), b.now()
	shown := b.running
	if len(shown) >= height {
		shown = shown[:max(height-2, 0)]
	}
	hostWidth := 0
	for _, t := range shown {
		hostWidth = max(hostWidth, min(runewidth.StringWidth(t.host), width/3))
	}
	lines := []string{b.heading(now)}
	spare := height - 2 - len(shown)
	for _, t := range shown {
		lines = append(lines, t.line(width, hostWidth, now))
		if indent := strings.Repeat(" ", hostWidth+6); t.why != "" && spare > 0 {
			lines, spare = append(lines, indent+fit(t.why, width-len(indent))), spare-1
		}
	}
	if hidden := len(b.running) - len(shown); hidden > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", hidden))
	}
	for i, line := range lines {
		lines[i] = runewidth.Truncate(line, width, "…")
	}
	return lines
}

func (b *board) heading(now time.Time) string {
	var active []string
	for _, p := range b.phases {
		if p.running > 0 {
			active = append(active, fmt.Sprintf("%s %d/%d", p.name, p.steps-p.running, p.steps))
		}
	}
	return fmt.Sprintf("%s  %s", now.Sub(b.began).Truncate(time.Second), strings.Join(active, ", "))
}

func (t *Task) line(width, hostWidth int, now time.Time) string {
	left := "  " + fit(t.host, hostWidth) + "  "
	right := fmt.Sprintf(" %5s", now.Sub(t.began).Truncate(time.Second))
	if t.total > 0 {
		right = fmt.Sprintf(" %s %4d MiB", bar(t.done, t.total), (t.total+1<<19)>>20) + right
	}
	// The reason would crowd out what is being done, and the host has its own column.
	what, _, _ := strings.Cut(t.what, ": ")
	for _, form := range []string{" on host [%s]", " on [%s]", " on %s"} {
		what = strings.TrimSuffix(what, fmt.Sprintf(form, t.host))
	}
	return left + fit("["+t.phase.name+"] "+what, width-runewidth.StringWidth(left+right)) + right
}

func bar(done, total int64) string {
	var drawn strings.Builder
	stats := decor.Statistics{AvailableWidth: barWidth, Total: total, Current: max(min(done, total), 0)}
	_ = mpb.BarStyle().Build().Fill(&drawn, stats) // a Builder takes every write
	return drawn.String()
}

// fit pads text, or cuts out its middle: the end of an image's or a host's name is what sets it apart.
func fit(text string, width int) string {
	text = oneLine(text)
	if over := runewidth.StringWidth(text) - width; over > 0 {
		if width < 2 {
			return ""
		}
		head := runewidth.Truncate(text, width*2/5, "")
		text = head + runewidth.TruncateLeft(text[len(head):], over+1, "…")
	}
	return runewidth.FillRight(text, width)
}
