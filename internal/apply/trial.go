package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"rke/internal/client/kube"
	"rke/internal/pure/machine"
	"rke/internal/tools/retry"
)

const pollTrial = 500 * time.Millisecond

// beginTrial looks at the node's room again, since pods may have come from the nodes before it.
func beginTrial(c call) job {
	return c.onNode(0, func(ctx context.Context) error {
		return c.clients.Kube.BeginTrial(ctx, c.Name, c.Trial, c.KeepsWorkloads)
	}).thenRead(c.Observer.Room(c.host, c.Name)...)
}

func endTrial(c call) job {
	kubelet, hold, wasReady := c.host.Instances[machine.Kubelet], max(c.Hold, 0), c.World.API.Nodes[c.Name].Ready
	held := time.Now().Add(hold)
	isWell := c.until(hold+c.deadline(readyTimeout), pollTrial, func(ctx context.Context) error {
		n, _, err := c.clients.Kube.Node(ctx, c.Name)
		switch {
		case err != nil:
			return err
		case n.Pressure != "":
			return retry.Fatal(fmt.Errorf("it is under %s, so the kubelet evicts its pods. "+
				"Check the kubelet's eviction settings in cluster.yml", n.Pressure))
		case wasReady && !n.Ready:
			held = time.Now().Add(hold)
			return errors.New("it is not Ready: " + n.NotReadyReason)
		case time.Now().Before(held):
			return fmt.Errorf("it has to stay well for another %s", time.Until(held).Round(time.Second))
		}
		err = c.clients.Kube.WorkloadsAreBack(ctx, c.Name, c.Trial, kubelet.StartedAt.Truncate(time.Second))
		if errors.Is(err, kube.ErrRejected) {
			return retry.Fatal(err)
		}
		return err
	})
	return c.onNode(hold+c.deadline(readyTimeout), func(ctx context.Context) error {
		if err := isWell(ctx); err != nil {
			return fmt.Errorf("%w\nNo other node is changed until it is well. Undo the edit, or mend the cause; "+
				"to go on regardless, run `kubectl annotate node %s %s-`", err, c.Name, machine.TrialAnnotation)
		}
		return c.clients.Kube.EndTrial(ctx, c.Name)
	})
}
