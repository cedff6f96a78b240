// Package ui shows log lines, live progress and tables.
package ui

import (
	"io"
	"os"
	"strings"

	"github.com/sirupsen/logrus"
	"golang.org/x/term"
)

// Options choose what is logged, and how.
type Options struct {
	Debug, Quiet bool   // Quiet beats Debug
	Format       string // "text" (the default) or "json"
}

// NewLogger prints as RKE1 does: `INFO[0012] message` on a terminal, `time="…" level=info msg="message"` elsewhere.
func NewLogger(out io.Writer, o Options) *logrus.Logger {
	log := logrus.New()
	log.SetOutput(out)
	// The form is fixed now, because live progress later puts itself between the logger and the terminal.
	coloured := isTerminal(out) && os.Getenv("NO_COLOR") == ""
	log.SetFormatter(&logrus.TextFormatter{ForceColors: coloured, DisableColors: !coloured})
	if o.Format == "json" {
		log.SetFormatter(&logrus.JSONFormatter{DisableHTMLEscape: true})
	} else if coloured {
		log.AddHook(wrapHook{out})
	}
	switch {
	case o.Quiet:
		log.SetOutput(io.Discard)
	case o.Debug:
		log.SetLevel(logrus.DebugLevel)
	}
	return log
}

// wrapHook breaks warnings and errors between words. Other lines stay whole: scripts look for them, even on a terminal.
type wrapHook struct{ terminal io.Writer }

func (wrapHook) Levels() []logrus.Level {
	return []logrus.Level{logrus.WarnLevel, logrus.ErrorLevel, logrus.FatalLevel}
}

func (f wrapHook) Fire(entry *logrus.Entry) error {
	indent := strings.Repeat(" ", len("WARN[0000] "))
	var lines []string
	for line := range strings.SplitSeq(entry.Message, "\n") {
		lines = append(lines, wrap(indent+line, indent, widthOf(f.terminal)-1)...)
	}
	if !strings.HasPrefix(entry.Message, "Provisioning incomplete") { // scripts look for this one too
		entry.Message = strings.TrimPrefix(strings.Join(lines, "\n"), indent)
	}
	return nil
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
