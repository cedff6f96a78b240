package cmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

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

// ask is confirm while progress may be on the screen.
func (a *app) ask(ctx context.Context, question string) (yes bool, err error) {
	a.progress.Pause(func() { yes, err = confirm(ctx, question) })
	return yes, err
}
