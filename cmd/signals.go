package cmd

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"rke/internal/backup"
)

// exitBySignal plus a signal's number is the code that a shell gives a process which that signal ended.
const exitBySignal = 128

// untilInterrupted ends with the first signal. A second one ends the process, which is as safe for the cluster.
func untilInterrupted() context.Context {
	ctx, interrupt := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		<-signals
		interrupt(errors.New("interrupted; run the same command again to finish"))
		for next := range signals {
			// One closed terminal can send two hangups: the shell's and the system's.
			if number, _ := next.(syscall.Signal); number != syscall.SIGHUP {
				backup.DeleteTempDirs()
				os.Exit(exitBySignal + int(number))
			}
		}
	}()
	return ctx
}
