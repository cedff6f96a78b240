package docker

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
)

// Reboot returns once the host has been asked to. The connection may end before it can say so.
func (e *Engine) Reboot(ctx context.Context) error {
	asked := false
	onLine := func(key, _ string, _ *bufio.Reader) error {
		asked = key == "asking"
		return nil
	}
	s := script{name: "reboot", uses: []string{"shims"}, access: everything, onLine: onLine}
	running, err := e.startHelper(ctx, s)
	if err == nil {
		err = s.communicate(running)
	}
	if err != nil && (!asked || ctx.Err() != nil) {
		return fmt.Errorf("asking for a reboot: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// HolderOf is the hardware address of the machine that answers for an IP address on an interface's network, or "".
func (e *Engine) HolderOf(ctx context.Context, device, address string) (holder string, err error) {
	onLine := func(_, value string, _ *bufio.Reader) error {
		holder = value
		return nil
	}
	err = e.runScript(ctx, "asking for "+address, script{name: "arp", args: []string{device, address}, onLine: onLine})
	return holder, err
}
