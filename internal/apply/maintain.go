package apply

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"rke/internal/observe"
)

const (
	// bootTimeout allows for a server's firmware, and for a shutdown that ends pods in order.
	bootTimeout = 15 * time.Minute
	pollBoot    = 2 * time.Second
)

// runCommand has no deadline: nobody can tell how long the operator's command may take.
func runCommand(c call) job {
	command, prefix := c.World.Request.Task.Command, fmt.Sprintf("[%s] %s: ", c.Phase, c.host.Name())
	return job{do: func(ctx context.Context) error {
		c.Fleet.ExcuseLock(c.Host)
		output, input := io.Pipe()
		var last string
		var logging sync.WaitGroup
		logging.Go(func() {
			for lines := bufio.NewReader(output); ; {
				line, _, err := lines.ReadLine() // a very long one comes in parts
				if err != nil {
					return
				}
				if text := c.remote.Redact(strings.TrimSpace(string(line))); text != "" {
					last = text
					c.Log.Info(prefix + text)
				}
			}
		})
		err := c.remote.Run(ctx, command, input)
		_ = input.Close()
		if logging.Wait(); err != nil && last != "" {
			return fmt.Errorf("%w, after %.200q", err, last)
		}
		return err
	}}
}

func reboot(c call) job {
	return onHost(func(ctx context.Context) error {
		c.Fleet.ExcuseLock(c.Host)
		return c.remote.Docker.Reboot(ctx)
	})
}

func awaitReturn(c call) job {
	read := c.Observer.Again(c.host, c.Version)
	var update observe.Update
	return job{
		do: c.until(c.deadline(bootTimeout), pollBoot, func(ctx context.Context) (err error) {
			update, err = read(ctx)
			return err
		}),
		done: func() { update() },
	}
}

func retakeLock(c call) job {
	return onHost(func(ctx context.Context) error { return c.Fleet.RetakeLock(ctx, c.Host) })
}
