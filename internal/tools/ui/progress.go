package ui

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
)

// Progress reports running work: live on a terminal, as log lines elsewhere. It is safe for concurrent use.
type Progress struct {
	log     *logrus.Logger
	logOut  io.Writer
	board   *board
	screen  *screen // nil if nothing is drawn
	closing sync.Once
}

// Task is one piece of work, on one host or, with no host, on the cluster.
type Task struct {
	progress    *Progress
	phase       *phase
	host, what  string
	why         string
	began       time.Time
	done, total int64
}

// NewProgress draws only if out and the log are on a terminal, and the log is plain text at info level.
// Until Close, the log's lines appear above the drawing.
func NewProgress(out *os.File, log *logrus.Logger) *Progress {
	p := &Progress{log: log, logOut: log.Out, board: newBoard(time.Now)}
	_, text := log.Formatter.(*logrus.TextFormatter)
	onTerminal := isTerminal(out) && isTerminal(log.Out) && os.Getenv("TERM") != "dumb"
	if text && log.GetLevel() == logrus.InfoLevel && onTerminal {
		p.screen = &screen{out: out, board: p.board}
		log.SetOutput(p.screen)
	}
	return p
}

// Begin starts a task. The text of what should name the host, since a log line shows nothing else.
func (p *Progress) Begin(phase, host, what string) *Task {
	t := &Task{progress: p, host: host, what: what}
	if p.screen == nil {
		p.log.Infof("[%s] %s", phase, what)
		return t
	}
	p.board.begin(t, phase)
	p.screen.update()
	return t
}

// Explain says why the task that began with this text is not done yet.
func (p *Progress) Explain(phase, what, why string) {
	if p.screen == nil || !p.board.explain(what, why) {
		p.log.Infof("[%s] %s: %s", phase, what, why)
	}
}

// Bytes says how far a transfer has come.
func (t *Task) Bytes(done, total int64) { t.progress.board.advance(t, done, total) }

// End finishes the task. An error is counted for the summary; reporting it is the caller's job.
func (t *Task) End(err error) {
	if p := t.progress; p.screen != nil {
		p.board.end(t, err)
		p.screen.update()
	}
}

// Pause clears the drawing while prompt runs, for a question that comes up in the middle of a task.
// Log lines and other tasks wait meanwhile, so prompt itself must not log.
func (p *Progress) Pause(prompt func()) {
	if p.screen == nil {
		prompt()
		return
	}
	p.screen.pause(prompt)
}

// Close clears the drawing and, on a terminal, prints the time of each phase.
func (p *Progress) Close() {
	if p.screen == nil {
		return
	}
	p.closing.Do(func() {
		p.screen.close()
		p.log.SetOutput(p.logOut)
		// A run of one phase, and so two rows, only looked.
		if rows := p.board.summary(); len(rows) > 2 {
			_, _ = fmt.Fprintln(p.screen.out)
			defer func() { _, _ = fmt.Fprintln(p.screen.out) }()
			if err := Table(p.screen.out, []string{"PHASE", "TIME", "STEPS"}, rows); err != nil {
				p.log.Warnf("Cannot print the summary: %v", err)
			}
		}
	})
}
