package ui

import (
	"io"
	"os"
	"sync"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

// screen draws the board while a task runs, and leaves the terminal alone otherwise.
// The whole frame is one mpb bar with extra lines, so drawing costs the same for any number of hosts.
type screen struct {
	out   *os.File
	board *board

	mu      sync.Mutex
	drawing *mpb.Progress
	bar     *mpb.Bar
	closed  bool
}

// Write prints log lines above the drawing.
func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drawing != nil {
		if n, err := s.drawing.Write(p); err == nil {
			return n, nil
		}
	}
	return s.out.Write(p)
}

func (s *screen) update() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.startOrStop()
}

func (s *screen) pause(during func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	defer s.startOrStop()
	during()
}

func (s *screen) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.stop()
}

func (s *screen) startOrStop() {
	if s.closed || s.board.idle() {
		s.stop()
	} else if s.drawing == nil {
		s.start()
	}
}

func (s *screen) start() {
	var lines []string // mpb calls the fillers in order, from one goroutine
	heading := mpb.BarFillerFunc(func(w io.Writer, stats decor.Statistics) error {
		lines = s.board.frame(stats.AvailableWidth, s.rows())
		_, err := io.WriteString(w, lines[0])
		return err
	})
	var rest []mpb.BarFiller
	for i := 1; i < maxRows; i++ {
		rest = append(rest, mpb.BarFillerFunc(func(w io.Writer, _ decor.Statistics) (err error) {
			if i < len(lines) {
				_, err = io.WriteString(w, lines[i]+"\n")
			}
			return err
		}))
	}
	drawing := mpb.New(mpb.WithOutput(s.out))
	if bar, err := drawing.Add(0, heading, mpb.BarFillerTrim(), mpb.BarBtmExtender(rest...)); err == nil {
		s.drawing, s.bar = drawing, bar
	}
}

func (s *screen) stop() {
	if s.drawing != nil {
		s.bar.Abort(true)
		s.drawing.Wait()
		s.drawing, s.bar = nil, nil
	}
}

// rows leaves a third of a small terminal to the log.
func (s *screen) rows() int {
	if _, height, err := term.GetSize(int(s.out.Fd())); err == nil && height > 0 {
		return min(maxRows, max(height*2/3, 2))
	}
	return maxRows
}
