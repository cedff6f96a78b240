// Package cmd is the command line: flags, prompts, output and exit codes.
package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"rke/internal/plan"
	"rke/internal/tools/ui"
)

// version is set by the linker.
var version = "v2.0.0-dev"

// Exit codes.
const (
	exitFailure        = 1
	exitChanges        = 2 // of --detailed-exitcode
	exitUnknownCommand = 3
)

// exitCode ends a command that has already said all there is to say.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// app is what the commands share.
type app struct {
	line     line
	log      *logrus.Logger
	progress *ui.Progress
	// logFile is stdout, as under RKE1, unless a command prints data there.
	logFile *os.File
	options ui.Options
	// lenient lets through a file whose errors do not concern the hosts.
	lenient bool
	// reviewed is the plan of up --plan.
	reviewed *plan.Reviewed
	// journal has what the command has changed so far, and whether it is one that tells of that.
	journal func() (plan.Journal, bool)
	// asking is held while a prompt has the terminal's echo off.
	asking sync.Mutex
}

// Main runs a command line and returns its exit code.
func Main(args []string) int {
	ctx := untilInterrupted()
	a := &app{}
	a.logTo(os.Stdout)
	if err := refusePrivateKeys(args[1:]); err != nil {
		a.logTo(os.Stderr)
		return a.report(err)
	}
	commandLine := a.cli()
	a.line = readLine(commandLine, args[1:])
	err := commandLine.RunContext(ctx, append([]string{args[0]}, a.line.flagsFirst()...))
	if ctx.Err() != nil {
		a.asking.Lock() // for good: an interrupted prompt restores the terminal first, and no other begins
	}
	a.endProgress()
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return a.report(err)
}

func (a *app) cli() *cli.App {
	styleHelp()
	return &cli.App{
		Name:        "rke",
		HelpName:    "rke",
		Description: example("Flags may come before or after the command.", "rke config", "rke up"),
		Usage:       "build and look after a Kubernetes cluster on hosts that have sshd and Docker",
		Version:     version,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "debug", Aliases: []string{"d"}, Usage: "log more"},
			&cli.BoolFlag{Name: "quiet", Aliases: []string{"q"}, Usage: "log nothing; a failure still goes to stderr"},
			&cli.BoolFlag{Name: "verbose", Usage: "show every step of a plan"},
			&cli.BoolFlag{Name: "trace", Usage: "the same as --debug: secrets are never logged"},
			&cli.StringFlag{
				Name: "log-format", Value: "text", Usage: "`FORMAT` of log lines: text or json",
				Action: oneOf("log-format", "text", "json"),
			},
		},
		Before: func(c *cli.Context) error {
			a.options = ui.Options{
				Debug: c.Bool("debug") || c.Bool("trace"), Quiet: c.Bool("quiet"), Format: c.String("log-format"),
			}
			a.logTo(os.Stdout)
			return nil
		},
		Commands:       a.equip(a.commands()),
		Action:         a.unknownCommand,
		ExitErrHandler: func(*cli.Context, error) {},
		OnUsageError:   badFlag,
	}
}

func (a *app) commands() []*cli.Command {
	return []*cli.Command{
		a.upCommand(),
		a.planCommand(),
		a.preflightCommand(),
		a.statusCommand(),
		a.doctorCommand(),
		a.supportBundleCommand(),
		a.logsCommand(),
		a.kubeconfigCommand(),
		a.maintainCommand(),
		a.removeCommand(),
		a.etcdCommand(),
		a.certCommand(),
		a.encryptCommand(),
		a.configCommand(),
		a.validateCommand(),
		a.schemaCommand(),
		a.imagesCommand(),
		a.versionCommand(),
		a.utilCommand(),
		a.unlockCommand(),
		a.completionCommand(),
		a.nextWordsCommand(),
		a.virtualIPAgentCommand(),
	}
}

func (a *app) logTo(file *os.File) {
	a.logFile, a.log = file, ui.NewLogger(file, a.options)
}

// dataOutput returns stdout for a command's data, and moves the log out of its way.
func (a *app) dataOutput() io.Writer {
	a.logTo(os.Stderr)
	return os.Stdout
}

// endProgress clears the live display, so that what follows is the last thing on the screen.
func (a *app) endProgress() {
	if a.progress != nil {
		a.progress.Close()
		a.progress = nil
	}
}

// report logs an error, a line at a time so that none is an unreadable string of escapes.
func (a *app) report(err error) int {
	var silent exitCode
	var coded cli.ExitCoder
	code := exitFailure
	switch {
	case err == nil:
		return 0
	case errors.As(err, &silent):
		return int(silent)
	case errors.As(err, &coded):
		code = coded.ExitCode()
	}
	for _, line := range a.standing() {
		if a.log.Warn(line); a.options.Quiet {
			_, _ = fmt.Fprintln(os.Stderr, line)
		}
	}
	if a.options.Quiet {
		_, _ = fmt.Fprintln(os.Stderr, err)
	}
	lines := strings.Split(strings.TrimSpace(err.Error()), "\n")
	for _, line := range lines[:len(lines)-1] {
		a.log.Error(line)
	}
	a.log.Log(logrus.FatalLevel, lines[len(lines)-1])
	return code
}
