package apply

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"rke/docker"
	"rke/internal/client/etcd"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/tools/parallel"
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

// moveMember first makes sure that the member is found at its new address from every peer's host.
// A peer URL that leads nowhere costs its vote.
func moveMember(c call) job {
	node, answers := c.host.Node, c.host.Healthy(machine.Etcd)
	var checks []Work
	for _, address := range c.Hosts {
		from, label := c.Fleet.Get(address), c.World.Host(address).Label()
		client, err := c.clients.Etcd(address, services.ClientURL(node))
		if err != nil {
			return failed(err)
		}
		checks = append(checks, c.until(c.deadline(graceTimeout), pollAPI, func(ctx context.Context) error {
			conn, err := from.Dial(ctx, "tcp", strings.TrimPrefix(services.PeerURL(node), "https://"))
			if err != nil {
				return fmt.Errorf("%s cannot reach it there; check internal_address and port 2380: %w", label, err)
			}
			_ = conn.Close()
			if answers && client.Status(ctx).MemberID != c.Member {
				return fmt.Errorf("%s does not find it there; check internal_address and port 2379", label)
			}
			return nil
		}))
	}
	return c.askMember(2*memberTimeout, func(ctx context.Context, via *etcd.Client) error {
		if err := cmp.Or(parallel.All(checks, func(check Work) error { return check(ctx) })...); err != nil {
			return err
		}
		return via.SetPeerURL(ctx, c.Member, services.PeerURL(node))
	})
}

func awaitEtcdVersion(c call) job {
	via, err := c.etcdOn(c.Via)
	if err != nil {
		return failed(err)
	}
	return job{do: c.until(c.deadline(startTimeout), pollAPI, func(ctx context.Context) error {
		agreed, err := via.ClusterVersion(ctx)
		if err == nil && !strings.HasPrefix(agreed, c.Name+".") {
			return fmt.Errorf("it is still %s", agreed)
		}
		return err
	})}
}

func clearAlarm(c call) job {
	return c.askMember(memberTimeout, func(ctx context.Context, via *etcd.Client) error {
		err := via.Disarm(ctx, machine.EtcdAlarm{MemberID: c.Member, Kind: c.Name})
		if err == nil && c.Name == plan.NoSpace {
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
	observed, stop := c.host.Instances[machine.Etcd].ID, (*docker.Engine).Stop
	if c.World.Record.Etcd.Restore != nil {
		// All members stop at once, and the leader would spend 7 s on handing over to one. Its log is on disk.
		stop = (*docker.Engine).StopSoon
	}
	return onHost(func(ctx context.Context) error {
		if err := stop(c.remote.Docker, ctx, observed); err != nil {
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
