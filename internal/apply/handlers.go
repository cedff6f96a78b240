package apply

import (
	"context"
	"slices"
	"time"

	"rke/hosts"
	"rke/internal/fleet"
	"rke/internal/observe"
	"rke/internal/plan"
	"rke/internal/tools/retry"
	"rke/internal/tools/ui"
	"rke/templates"
)

// A job performs a step, and then observes what the step touched.
type job struct {
	do Work
	// metered replaces do for work that reports its progress in bytes.
	metered func(ctx context.Context, progress func(done, total int64)) error
	// timeout, if set, bounds the work.
	timeout time.Duration
	// done, if set, notes a success that needs no reading.
	done observe.Update
	// readings follow in order, whether or not the work failed: a lost reply is settled by observing.
	readings []observe.Reading
	// onFailure follows as well if it failed.
	onFailure observe.Reading
}

// A handler turns a step into a job, on the goroutine that owns the world.
type handler func(call) job

// call is one step, and the things that its handler needs most.
type call struct {
	*Tools
	plan.Step
	host    *plan.Host    // nil if the step has none
	remote  *fleet.Remote // nil if the host is out of reach
	clients *fleet.Clients
	addons  func() ([]templates.Addon, error)
	readAPI func() func(context.Context) (observe.Update, error)
}

var handlers = map[plan.Kind]handler{
	plan.Pull:             pull,
	plan.Prefetch:         prefetch,
	plan.SendImages:       sendImages,
	plan.CarryImages:      carryImages,
	plan.WriteFiles:       writeFiles,
	plan.Start:            start,
	plan.RemoveContainer:  removeContainer,
	plan.LinkLogs:         linkLogs,
	plan.KillOrphans:      killOrphans,
	plan.StopPods:         stopPods,
	plan.RemoveDockerPods: removeDockerPods,
	plan.MoveKubeletData:  moveKubeletData,
	plan.Clean:            clean,
	plan.EraseRemains:     eraseRemains,
	plan.CopySnapshots:    copySnapshots,
	plan.DeleteSnapshot:   func(c call) job { return onHost(c.Snapshots.PrepareDelete(c.host, c.Name)) },
	plan.MoveAddress:      moveAddress,
	plan.RunCommand:       runCommand,
	plan.Reboot:           reboot,
	plan.RetakeLock:       retakeLock,

	plan.AddLearner:   addLearner,
	plan.Promote:      promote,
	plan.RemoveMember: removeMember,
	plan.MoveMember:   moveMember,
	plan.MoveLeader:   moveLeader,
	plan.SetAside:     setAside,
	plan.CheckV2Store: checkV2Store,
	plan.Compact:      compact,
	plan.Defragment:   defragment,
	plan.ClearAlarm:   clearAlarm,

	plan.Snapshot:   func(c call) job { return job{do: c.Snapshots.PrepareSnapshot(c.Name)} },
	plan.CopyData:   func(c call) job { return job{do: c.Rescue.PrepareCopy(c.host)} },
	plan.KeepData:   func(c call) job { return job{do: c.Rescue.PrepareKeep()} },
	plan.TryRestore: tryRestore,
	plan.Restore:    restore,

	plan.SyncNode:        syncNode,
	plan.Drain:           drain,
	plan.Uncordon:        uncordon,
	plan.DeleteNode:      deleteNode,
	plan.RenameNode:      renameNode,
	plan.BeginTrial:      beginTrial,
	plan.EndTrial:        endTrial,
	plan.RestartNetwork:  restartNetwork,
	plan.ApplyAddon:      withAddon(applyAddon),
	plan.PruneAddon:      withAddon(pruneAddon),
	plan.SwitchIngress:   withAddon(switchIngress),
	plan.InstallChart:    installChart,
	plan.UninstallChart:  uninstallChart,
	plan.RemoveLeftovers: removeLeftovers,
	plan.Rewrite:         rewrite,
	plan.RestartAddons:   restartAddons,
	plan.ForgetOldCA:     forgetOldCA,

	plan.Save:        save,
	plan.WriteLocal:  writeLocal,
	plan.DeleteLocal: deleteLocal,

	plan.AwaitComponent:   awaitComponent,
	plan.AwaitHost:        awaitHost,
	plan.AwaitReturn:      awaitReturn,
	plan.AwaitAddress:     awaitAddress,
	plan.ReadTokenHolders: readTokenHolders,
	plan.AwaitEtcdVersion: awaitEtcdVersion,
	plan.AwaitLearner:     awaitComponent,
	plan.AwaitQuorum:      awaitQuorum,
	plan.AwaitRegistered:  awaitNode,
	plan.AwaitReady:       awaitNode,
	plan.AwaitAddon:       withAddon(awaitAddon),
	plan.AwaitChart:       awaitChart,
	plan.ReadOccupancy:    readOccupancy,
	plan.ReadAPI:          readAPI,
}

func (t *Tools) prepare(ctx context.Context, step plan.Step) job {
	j := handlers[step.Kind](call{
		Tools: t, Step: step, host: t.World.Host(step.Host), remote: t.Fleet.Get(step.Host), clients: t.Fleet.Clients(),
		addons:  func() ([]templates.Addon, error) { return t.Observer.Addons(ctx) },
		readAPI: func() func(context.Context) (observe.Update, error) { return t.Observer.API(ctx) },
	})
	for _, h := range t.World.HostsToReread(step) {
		j = j.thenRead(t.Observer.Containers(h))
	}
	// etcd comes before the disk, so that a member's log is never older news than its name.
	if t.World.RereadsEtcd(step) {
		j.readings = slices.Insert(j.readings, 0, t.Observer.Etcd())
	}
	return j
}

func failed(err error) job { return job{do: func(context.Context) error { return err }} }

// thenRead adds readings to a job.
func (j job) thenRead(readings ...observe.Reading) job {
	j.readings = append(j.readings, readings...)
	return j
}

// run ends the work with doCtx, and the readings only with ctx.
func (j job) run(ctx, doCtx context.Context, task *ui.Task) (r result) {
	do := j.do
	if j.metered != nil {
		do = func(ctx context.Context) error { return j.metered(ctx, task.Bytes) }
	}
	if j.timeout > 0 {
		do = retry.Within(j.timeout, do)
	}
	began := time.Now()
	r.Err = do(doCtx)
	cause := hosts.CauseOf(r.Err)
	r.Took, r.Dropped = time.Since(began), cause == hosts.TunnelBroken
	r.HostFailed = cause.Transient() || cause == hosts.DockerAbsent
	if r.Err == nil && j.done != nil {
		r.updates = append(r.updates, j.done)
	} else if r.Err != nil && j.onFailure != nil {
		j = j.thenRead(j.onFailure)
	}
	for _, read := range j.readings {
		if ctx.Err() == nil {
			r.updates = append(r.updates, read(ctx))
		}
	}
	return r
}
