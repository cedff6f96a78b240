package observe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"rke/hosts"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/tools/parallel"
)

// asksForReboot ends with status 0 or 1. Debian and SUSE leave a file; RHEL has a program, which says yes by 1.
const asksForReboot = `sh -c 'test -e /run/reboot-required || test -e /run/reboot-needed || ` +
	`{ command -v needs-restarting && { needs-restarting -r; test $? = 1; }; } || exit 1'`

// Reboots asks the hosts that a round may take whether they want one.
func (o *Observer) Reboots(ctx context.Context) error {
	w := o.World
	asked := slices.DeleteFunc(w.Wanted(plan.AnyNode), func(h *plan.Host) bool { return h.Frozen || !h.Usable() })
	answers := parallel.Each(o.Fleet.Concurrency, asked, func(h *plan.Host) error {
		ctx, cancel := context.WithTimeout(ctx, fleet.StepTimeout)
		defer cancel()
		return o.Fleet.Get(h.Node.Address).Run(ctx, asksForReboot, io.Discard)
	})
	w.AsksForReboot = map[string]bool{}
	for i, err := range answers {
		if exit, ended := errors.AsType[*hosts.ExitError](err); err != nil && (!ended || exit.Status != 1) {
			return fmt.Errorf("cannot tell whether %s asks for a reboot: %w", asked[i].Label(), err)
		}
		w.AsksForReboot[asked[i].Node.Address] = err == nil
	}
	return nil
}
