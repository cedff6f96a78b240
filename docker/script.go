package docker

import (
	"bufio"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/docker/docker/pkg/stdcopy"
)

//go:embed scripts
var scripts embed.FS

// endLine is the last thing that a script prints, and only if all went well.
const endLine = "end"

var errCutShort = errors.New("the helper container stopped before it had finished")

// script is one job for a helper container. It answers in lines of "key value".
type script struct {
	name   string   // of its file in scripts/
	uses   []string // files of functions that it needs besides lib
	access access
	args   []string
	// send writes the script's input.
	send func(io.Writer) error
	// onLine is given each line, and may read what follows that line.
	onLine func(key, value string, rest *bufio.Reader) error
}

func source(file string) string {
	text, err := scripts.ReadFile("scripts/" + file)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// shellArgs keeps every value out of the script's text. root is where it finds the host's files.
func (s script) shellArgs(root string) []string {
	text := source("lib.sh")
	for _, name := range s.uses {
		text += source(name + ".sh")
	}
	text += source(s.name+".sh") + "echo " + endLine + "\n"
	return append([]string{"-c", text, s.name, root}, s.args...)
}

// runScript succeeds only if the script ran to its end. what begins the error.
func (e *Engine) runScript(ctx context.Context, what string, s script) error {
	running, err := e.startHelper(ctx, s)
	if err == nil {
		err = s.communicate(running)
		// Other helpers remove themselves a moment later, but a cleaned host should be clean now.
		// On a busy disk that takes longer than cleanUp waits.
		if s.access == everything && err == nil {
			err = e.forceRemove(ctx, running.id)
		} else if s.access == everything {
			e.cleanUp(ctx, running.id)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", what, cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

func (s script) communicate(running *process) error {
	defer running.close()
	sent := make(chan error, 1)
	go func() {
		var err error
		if s.send != nil {
			err = s.send(stdinWriter{running.input})
		}
		sent <- err
		if err != nil {
			running.close()
		}
	}()
	var stderr tail
	stdout, stdoutWriter := io.Pipe()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, err := stdcopy.StdCopy(stdoutWriter, &stderr, running.output)
		_ = stdoutWriter.CloseWithError(err)
	}()
	err := s.readOutput(bufio.NewReader(stdout))
	_ = stdout.Close()
	running.close()
	<-copied
	if sendErr := <-sent; sendErr != nil && !errors.Is(sendErr, errStdinClosed) {
		return sendErr
	}
	if cut := errors.Is(err, errCutShort) || errors.Is(err, io.ErrUnexpectedEOF); cut && stderr.String() != "" {
		return errors.New(strings.ReplaceAll(stderr.lastLines(), hostMount+"/", "/"))
	}
	return err
}

func (s script) readOutput(stdout *bufio.Reader) error {
	for {
		line, err := stdout.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return errCutShort
		} else if err != nil {
			return fmt.Errorf("%w: %w", errCutShort, err)
		}
		// Some tars pad an archive with zeros.
		key, value, _ := strings.Cut(strings.TrimLeft(strings.TrimSuffix(line, "\n"), "\x00"), " ")
		if key == endLine {
			return nil
		}
		if s.onLine != nil {
			if err := s.onLine(key, value, stdout); err != nil {
				return err
			}
		}
	}
}

var errStdinClosed = errors.New("the helper container takes no more input")

// stdinWriter tells a failure to write from a failure of the data's source. When a script stops
// reading, its own answer says why.
type stdinWriter struct{ io.Writer }

func (w stdinWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if err != nil {
		return n, errStdinClosed
	}
	return n, nil
}

// checkPaths refuses what a script could mistake for another path.
func checkPaths(hostPaths ...string) error {
	for _, hostPath := range hostPaths {
		ambiguous := strings.ContainsAny(hostPath, "\x00\n") || strings.Contains(hostPath+"/", "/../")
		if ambiguous || !path.IsAbs(hostPath) || path.Clean(hostPath) == "/" {
			return fmt.Errorf("%q is not a usable path on a host: "+
				`it must be absolute, below /, on one line and without ".."`, hostPath)
		}
	}
	return nil
}
