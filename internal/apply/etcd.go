package apply

import (
	"context"
	"fmt"
	"time"

	"rke/internal/client/etcd"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/services"
)

const (
	memberTimeout = time.Minute
	// promoteTimeout lets a learner copy the whole database.
	promoteTimeout = 10 * time.Minute
)

func (c call) etcdOn(address string) (*etcd.Client, error) {
	return c.Fleet.EtcdOn(c.World, c.World.Host(address))
}

// askMember calls the member that the step names.
func (c call) askMember(timeout time.Duration, ask func(context.Context, *etcd.Client) error) job {
	client, err := c.etcdOn(c.Via)
	if err != nil {
		return failed(err)
	}
	return job{do: func(ctx context.Context) error { return ask(ctx, client) }, timeout: timeout}
}

func addLearner(c call) job {
	url := services.PeerURL(c.host.Node)
	return c.askMember(memberTimeout, func(ctx context.Context, via *etcd.Client) error {
		return via.AddLearner(ctx, url)
	})
}

func promote(c call) job {
	return c.askMember(c.deadline(promoteTimeout), func(ctx context.Context, via *etcd.Client) error {
		return via.Promote(ctx, c.Member)
	})
}

func removeMember(c call) job {
	return c.askMember(memberTimeout, func(ctx context.Context, via *etcd.Client) error {
		return via.Remove(ctx, c.Member)
	})
}

func moveLeader(c call) job {
	return c.askMember(memberTimeout, func(ctx context.Context, via *etcd.Client) error {
		return via.MoveLeader(ctx, c.Member)
	})
}

func clearAlarm(c call) job {
	return c.askMember(memberTimeout, func(ctx context.Context, via *etcd.Client) error {
		err := via.Disarm(ctx, machine.EtcdAlarm{MemberID: c.Member, Kind: plan.NoSpace})
		if err == nil {
			c.Log.Infof("[etcd] Cleared the space alarm of member %x", c.Member)
		}
		return err
	})
}

func compact(c call) job {
	clients, labels := make([]*etcd.Client, len(c.Hosts)), make([]string, len(c.Hosts))
	for i, address := range c.Hosts {
		var err error
		if clients[i], err = c.etcdOn(address); err != nil {
			return failed(err)
		}
		labels[i] = c.World.Host(address).Label()
	}
	return job{do: func(ctx context.Context) error {
		for i, client := range clients {
			if err := client.Compact(ctx, c.Revision); err != nil {
				return fmt.Errorf("on %s: %w", labels[i], err)
			}
		}
		return nil
	}}
}

func defragment(c call) job {
	client, err := c.etcdOn(c.Host)
	if err != nil {
		return failed(err)
	}
	label, before, after := c.host.Label(), c.host.Etcd.Size, int64(0)
	healthy := c.until(c.deadline(startTimeout), pollHost, func(ctx context.Context) error {
		status := client.Status(ctx)
		after = status.Size
		return etcdProblem(status)
	})
	return job{do: func(ctx context.Context) error {
		if err := client.Defragment(ctx); err != nil {
			return err
		}
		if err := healthy(ctx); err != nil {
			return fmt.Errorf("it did not become healthy again, so no other member was touched: %w", err)
		}
		c.Log.Infof("[etcd] The database on %s went from %.1f to %.1f MiB", label, mebibytes(before), mebibytes(after))
		return nil
	}}
}

func mebibytes(size int64) float64 { return float64(size) / (1 << 20) }

func setAside(c call) job {
	observed := c.host.Instances[machine.Etcd].ID
	return onHost(func(ctx context.Context) error {
		if err := c.remote.Docker.Stop(ctx, observed); err != nil {
			return err
		}
		for _, dirs := range c.EtcdDirs {
			if err := c.remote.Docker.SetAsideEtcd(ctx, dirs); err != nil {
				return err
			}
		}
		// The container goes last: its binds may be all that says where the data is.
		return c.remote.Docker.Remove(ctx, observed)
	}).thenRead(c.Observer.Container(c.host, machine.Etcd), c.Observer.WAL(c.host))
}

func v2CheckCommand(member machine.Container) []string {
	data := services.EtcdSettingOf(member, "data-dir")
	command := []string{"/usr/local/bin/etcdutl", "check", "v2store", "--data-dir=" + data}
	if wal := services.EtcdSettingOf(member, "wal-dir"); wal != "" {
		command = append(command, "--wal-dir="+wal)
	}
	return command
}

func checkV2Store(c call) job {
	command := v2CheckCommand(c.host.Instances[machine.Etcd].Container)
	return onHost(func(ctx context.Context) error {
		if _, err := c.remote.Docker.Exec(ctx, machine.Etcd, command...); err != nil {
			return fmt.Errorf("%w. etcd stays on 3.5; delete what was stored through its v2 API, "+
				"then run `rke up` again", err)
		}
		return nil
	})
}
