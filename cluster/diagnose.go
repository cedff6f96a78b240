package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"rke/hosts"
	"rke/internal/pure/machine"
	"rke/internal/tools/redact"
	"rke/internal/tools/retry"
)

const (
	diagnoseTimeout = 10 * time.Second
	// reconnectTimeout is how long a host may be out of reach before a wait on it ends.
	reconnectTimeout = 30 * time.Second
)

// contact tells a host that cannot be reached from a component that is unwell.
type contact struct{ lostAt time.Time }

func (c *contact) lost() bool { return !c.lostAt.IsZero() }

// judge takes the outcome of a request to Docker and of a probe, and returns nil if Docker answered.
func (c *contact) judge(ctx context.Context, dockerErr, probeErr error) error {
	switch {
	case dockerErr == nil:
		c.lostAt = time.Time{}
		return nil
	case ctx.Err() != nil:
		return cmp.Or(probeErr, dockerErr)
	case !c.lost():
		c.lostAt = time.Now()
	}
	// Docker's client wraps the dialler's account in noise of its own.
	cause := dockerErr
	for _, err := range []error{probeErr, dockerErr} {
		if e, ok := errors.AsType[*hosts.Error](err); ok && e.Cause != hosts.TargetClosed {
			cause = e
		}
	}
	err := fmt.Errorf("its health is unknown, because the way to the host is broken: %w", cause)
	if time.Since(c.lostAt) > reconnectTimeout {
		return retry.Fatal(err)
	}
	return err
}

// keepsExiting compares two looks at a container. One exit can be a lost lease; two in a row are not chance.
func keepsExiting(before, now machine.Instance) bool {
	return !now.Running && (!now.Restarting || now.Restarts > before.Restarts+1 || now.Restarts > 3)
}

// startedEtcd is a member that this run has started.
type startedEtcd struct {
	host     string
	remote   *remote
	instance machine.Instance
}

// etcdCrashed is why there is no quorum, where the planner can only say that there is none.
type etcdCrashed []string

func (e etcdCrashed) Error() string { return strings.Join(e, "\n") }

func etcdCrashes(ctx context.Context, members []startedEtcd) (crashes etcdCrashed) {
	for _, m := range members {
		if now, exists, err := m.remote.Inspect(ctx, machine.Etcd); err == nil && exists && keepsExiting(m.instance, now) {
			err := fmt.Errorf("etcd on %s exits with code %d", m.host, now.ExitCode)
			crashes = append(crashes, withLog(ctx, m.remote, machine.Etcd, err).Error())
		}
	}
	return crashes
}

// withLog adds the lines of a component's log that are most likely to say why it failed.
func withLog(ctx context.Context, remote *remote, name string, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, diagnoseTimeout)
	defer cancel()
	// A usage text of several hundred lines can follow the line that matters.
	log, logErr := remote.Logs(ctx, name, 1500)
	if logErr != nil {
		return fmt.Errorf("%w (its log cannot be read: %v)", err, logErr)
	}
	lines := tellingLines(log)
	if len(lines) == 0 {
		return err
	}
	return fmt.Errorf("%w. From the log of %s:\n    %s", err, name, strings.Join(lines, "\n    "))
}

var (
	fatalLine = regexp.MustCompile(`^Error: |^F\d{4} |"command failed"|flag provided but not defined|unknown flag|invalid value|^panic: |"level":"(fatal|panic)"|level=fatal|\[emerg\]|^containerd: |^exec `)
	errorLine = regexp.MustCompile(`^E\d{4} |"level":"(error|warn)"|level=error|\[error\]`)
	// noise is what healthy components print too, such as the trace of our own probes.
	noise  = regexp.MustCompile(`TLS handshake error|rejected connection on client endpoint|^\s`)
	stamps = regexp.MustCompile(`^[EFWI]\d{4} [\d:.]+ +\d+ |"ts":"[^"]*",|time="[^"]*" |,"stacktrace":".*"`)
)

// tellingLines picks a log's last fatal lines, else its last errors, else its end, without what looks like a secret.
func tellingLines(log string) []string {
	const most, width = 4, 400
	log = redact.New(nil).Text(log) // first, since a key spans lines and a cut could hide a pattern
	all := slices.DeleteFunc(strings.Split(log, "\n"), func(line string) bool { return line == "" || noise.MatchString(line) })
	for _, wanted := range []*regexp.Regexp{fatalLine, errorLine, nil} {
		var lines []string
		for _, line := range slices.Backward(all) {
			if len(lines) == most || wanted != nil && !wanted.MatchString(line) {
				continue
			}
			if line = stamps.ReplaceAllString(line, ""); len(line) > width {
				line = strings.ToValidUTF8(line[:width], "") + "…"
			}
			if !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		}
		if len(lines) > 0 {
			slices.Reverse(lines)
			return lines
		}
	}
	return nil
}

// withNodeNames adds the Nodes that did register, since a kubelet may have taken another name.
func withNodeNames(ctx context.Context, a *access, expected string, err error) error {
	ctx, cancel := context.WithTimeout(ctx, diagnoseTimeout)
	defer cancel()
	nodes, listErr := a.kube.Nodes(ctx)
	if listErr != nil {
		return err
	}
	const most = 20
	names := slices.Sorted(maps.Keys(nodes))
	if len(names) > most {
		names = append(names[:most], "…")
	}
	return fmt.Errorf("%w; expected a Node named %q, and the cluster has [%s]", err, expected, strings.Join(names, ", "))
}
