package docker

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"
)

// LogOptions say which part of a log is wanted.
type LogOptions struct {
	Since  time.Time // by the host's clock
	Follow bool
}

// StreamLog copies a container's log to w.
func (e *Engine) StreamLog(ctx context.Context, name string, o LogOptions, w io.Writer) error {
	options := container.LogsOptions{ShowStdout: true, ShowStderr: true, Follow: o.Follow}
	if !o.Since.IsZero() {
		options.Since = o.Since.Format(time.RFC3339Nano)
	}
	stream, err := e.api.ContainerLogs(ctx, name, options)
	if err == nil {
		defer func() { _ = stream.Close() }()
		_, err = stdcopy.StdCopy(w, w, stream)
	}
	if err != nil {
		return fmt.Errorf("reading the log of %s: %w", name, err)
	}
	return nil
}

// PodLog is the log of one run of a pod's container.
type PodLog struct {
	Namespace, Pod, Container string
	Restarts                  int
	Written                   time.Time
	Path                      string
}

// podLogName is the kubelet's layout: NAMESPACE_POD_UID/CONTAINER/RESTARTS.log.
var podLogName = regexp.MustCompile(`^(\d+) (([^_/]+)_([^_/]+)_[^/]+/([^/]+)/(\d+)\.log)$`)

// PodLogs lists the logs in the kubelet's directory. It needs neither the kubelet nor containerd to run.
func (e *Engine) PodLogs(ctx context.Context, dir string) (logs []PodLog, err error) {
	onLine := func(_, value string, _ *bufio.Reader) error {
		if part := podLogName.FindStringSubmatch(value); part != nil {
			written, _ := strconv.ParseInt(part[1], 10, 64)
			restarts, _ := strconv.Atoi(part[6])
			file := path.Join(dir, part[2])
			logs = append(logs, PodLog{part[3], part[4], part[5], restarts, time.Unix(written, 0), file})
		}
		return nil
	}
	s := script{name: "pod-logs", access: readFiles, args: []string{"list", dir}, onLine: onLine}
	err = e.runScript(ctx, "listing "+dir, s)
	return logs, err
}

// StreamPodLog copies what the container wrote to w.
func (e *Engine) StreamPodLog(ctx context.Context, log PodLog, o LogOptions, w io.Writer) error {
	onLine := func(key, value string, _ *bufio.Reader) error {
		if at, text := parseLogLine(key + " " + value); !at.IsZero() && !at.Before(o.Since) {
			_, err := io.WriteString(w, text)
			return err
		}
		return nil
	}
	s := script{name: "pod-logs", access: readFiles, args: []string{"read", log.Path}, onLine: onLine}
	if o.Follow {
		s.args[0] = "follow"
	}
	return e.runScript(ctx, "reading "+log.Path, s)
}

// parseLogLine reads containerd's "TIME STREAM P|F TEXT", or Docker's JSON on a node that RKE1 runs.
// A line that is neither has no time.
func parseLogLine(line string) (at time.Time, text string) {
	if strings.HasPrefix(line, "{") {
		var entry struct {
			Log  string
			Time time.Time
		}
		_ = json.Unmarshal([]byte(line), &entry)
		return entry.Time, entry.Log
	}
	fields := strings.SplitN(line, " ", 4)
	if len(fields) < 4 {
		return time.Time{}, ""
	}
	at, _ = time.Parse(time.RFC3339Nano, fields[0])
	if fields[2] == "P" {
		return at, fields[3]
	}
	return at, fields[3] + "\n"
}
