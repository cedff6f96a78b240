package ui

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// List gives a title and its items, or nothing if there are none. For a terminal it breaks lines between words.
func List(out io.Writer, title string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	width := widthOf(out)
	text := []string{title + ":"}
	for _, item := range items {
		indent := "  "
		for line := range strings.Lines(item) {
			text = append(text, wrap(indent+strings.TrimRight(oneLine(line), " "), "    ", width)...)
			indent = "    "
		}
	}
	return strings.Join(text, "\n") + "\n\n"
}

// widthOf is 0 for anything but a terminal.
func widthOf(out io.Writer) int {
	if file, ok := out.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil {
			return width
		}
	}
	return 0
}

// wrap breaks a line between words, but not within a `command`, which is there to be copied.
func wrap(line, indent string, width int) []string {
	var lines []string
	for width > 0 && runewidth.StringWidth(line) > width {
		cut, quoted, begun := 0, false, false
		for i, r := range line {
			if r == ' ' && !quoted && begun {
				if cut > 0 && runewidth.StringWidth(line[:i]) > width {
					break
				}
				cut = i
			}
			quoted, begun = quoted != (r == '`'), begun || r != ' '
		}
		if cut == 0 {
			break
		}
		lines, line = append(lines, line[:cut]), indent+strings.TrimLeft(line[cut:], " ")
	}
	return append(lines, line)
}

// Span gives a length of time in the one unit that suits it.
func Span(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
	return fmt.Sprintf("%.0f days", d.Hours()/24)
}
