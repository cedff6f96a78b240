// Package ui shows log lines, live progress and tables.
package ui

import (
	"io"
	"os"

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
	}
	switch {
	case o.Quiet:
		log.SetOutput(io.Discard)
	case o.Debug:
		log.SetLevel(logrus.DebugLevel)
	}
	return log
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
