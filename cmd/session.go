package cmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"rke/cluster"
	"rke/internal/pure/config"
	"rke/internal/tools/ui"
)

// loadFile reads cluster.yml and logs its warnings.
func (a *app) loadFile(c *cli.Context) (*config.Cluster, error) {
	path := c.String("config")
	where, err := placementOf(c)
	if err != nil {
		return nil, err
	}
	load := config.Load
	if where == local {
		load = config.LoadLocal
	}
	file, report, err := load(path)
	if where == local && errors.Is(err, fs.ErrNotExist) {
		return config.Local(nil), nil
	}
	if err != nil {
		return nil, unreadable(err)
	}
	if a.lenient {
		report = report.Lenient()
	}
	for _, warning := range report.Warnings {
		a.log.Warn(warning.At(path))
	}
	return file, report.Err(path)
}

func unreadable(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; name the cluster's file with --config, or write one with `rke config`", err)
	}
	return err
}

// prepare gives the cluster's file and the way to its hosts.
func (a *app) prepare(c *cli.Context) (*config.Cluster, cluster.Options, error) {
	file, o, err := a.readOptions(c)
	if err != nil {
		return nil, o, err
	}
	return place(c, file, o)
}

// readOptions reads cluster.yml with its secrets, and the flags that say how to reach its hosts.
func (a *app) readOptions(c *cli.Context) (*config.Cluster, cluster.Options, error) {
	a.log.Infof("Running RKE version: %s", version)
	file, err := a.loadFile(c)
	if err == nil {
		err = file.ReadSecrets()
	}
	if err != nil {
		return nil, cluster.Options{}, err
	}
	if c.Bool("ssh-agent-auth") {
		file.SSHAgentAuth, file.BastionHost.SSHAgentAuth = true, true
		for i := range file.Nodes {
			file.Nodes[i].SSHAgentAuth = true
		}
	}
	a.progress = ui.NewProgress(a.logFile, a.log)
	o := cluster.Options{
		Paths: config.PathsFor(c.String("config")), Log: a.log, Progress: a.progress, Version: version,
		SSHWait: c.Duration("ssh-wait"), AcceptHostKeys: c.StringSlice("accept-host-key"),
		Concurrency: c.Int("concurrency"), LockTimeout: c.Duration("lock-timeout"), WaitTimeout: c.Duration("wait-timeout"),
		Limit: c.StringSlice("limit"), UpdateOnly: c.Bool("update-only"), HostTimeout: c.Duration("host-timeout"),
	}
	if interactive() {
		o.Passphrase = func(keyPath string) ([]byte, error) { return a.askPassphrase(c.Context, keyPath) }
	}
	return file, o, nil
}

// needs says what a command asks of its session.
type needs struct {
	cluster     bool // there must be a state file
	lenient     bool // see cluster.Options
	onlyKeepers bool
	noObserve   bool
}

// withSession opens and observes the cluster, and runs do on it.
func (a *app) withSession(c *cli.Context, n needs, do func(*cluster.Session) error) error {
	a.lenient = n.lenient
	file, o, err := a.prepare(c)
	if err != nil {
		return err
	}
	o.Lenient, o.OnlyKeepers = n.lenient, n.onlyKeepers
	s, err := cluster.Open(file, o)
	if err != nil {
		return err
	}
	defer s.Close()
	if n.cluster {
		if err := s.RequireCluster(); err != nil {
			return err
		}
	}
	if !n.noObserve {
		if err := s.Observe(c.Context); err != nil {
			return err
		}
	}
	return do(s)
}

// succeed ends a command with the line that scripts look for.
func (a *app) succeed(err error, format string, args ...any) error {
	if err == nil {
		a.endProgress()
		a.log.Infof(format, args...)
	}
	return err
}

func interactive() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

func (a *app) askPassphrase(ctx context.Context, keyPath string) (passphrase []byte, err error) {
	a.asking.Lock()
	defer a.asking.Unlock()
	keyboard := int(os.Stdin.Fd())
	before, err := term.GetState(keyboard)
	if err != nil {
		return nil, err
	}
	a.progress.Pause(func() {
		_, _ = fmt.Fprintf(os.Stderr, "Passphrase for %s: ", keyPath)
		passphrase, err = interruptible(ctx, func() ([]byte, error) { return term.ReadPassword(keyboard) })
		_ = term.Restore(keyboard, before) // an interrupted read leaves echo off
		_, _ = fmt.Fprintln(os.Stderr)
	})
	return passphrase, err
}

// confirm asks a question. As under RKE1, only y or Y is a yes.
func confirm(ctx context.Context, question string) (bool, error) {
	_, _ = fmt.Print(question + " [y/n]: ")
	answer, err := interruptible(ctx, func() (string, error) { return bufio.NewReader(os.Stdin).ReadString('\n') })
	if err != nil {
		return false, errors.New("no answer came, so nothing was changed; --force does not ask")
	}
	return strings.EqualFold(strings.TrimSpace(answer), "y"), nil
}
