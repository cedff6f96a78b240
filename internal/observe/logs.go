package observe

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"rke/internal/fleet"
)

const logTimeout = 10 * time.Second

// WithLog adds the lines of a component's log that are most likely to say why it failed.
func WithLog(ctx context.Context, remote *fleet.Remote, name string, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	// A usage text of several hundred lines can follow the line that matters.
	log, logErr := remote.Docker.Logs(ctx, name, 1500)
	if logErr != nil {
		return fmt.Errorf("%w (its log cannot be read: %v)", err, logErr)
	}
	lines := tellingLines(log, remote.Redact)
	if len(lines) == 0 {
		return err
	}
	return fmt.Errorf("%w. From the log of %s:\n    %s", err, name, strings.Join(lines, "\n    "))
}

var (
	fatalLine = regexp.MustCompile(`^Error: |^F\d{4} |"command failed"|flag provided but not defined|` +
		`unknown flag|invalid value|^panic: |"level":"(fatal|panic)"|level=fatal|` +
		`\[emerg\]|^containerd: |^exec `)
	errorLine = regexp.MustCompile(`^E\d{4} |"level":"(error|warn)"|level=error|\[error\]`)
	// noise is what healthy components print too, such as the trace of our own probes.
	noise  = regexp.MustCompile(`TLS handshake error|rejected connection on client endpoint|^\s`)
	stamps = regexp.MustCompile(`^[EFWI]\d{4} [\d:.]+ +\d+ |"ts":"[^"]*",|time="[^"]*" |,"stacktrace":".*"`)
)

// tellingLines picks a log's last fatal lines, else its last errors, else its end, without what looks like a secret.
func tellingLines(log string, redact func(string) string) []string {
	const most, width = 4, 400
	log = redact(log) // first, since a key spans lines and a cut could hide a pattern
	isNoise := func(line string) bool { return line == "" || noise.MatchString(line) }
	all := slices.DeleteFunc(strings.Split(log, "\n"), isNoise)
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
