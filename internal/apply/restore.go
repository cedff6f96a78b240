package apply

import (
	"context"
	"errors"
	"path"

	"rke/docker"
	"rke/internal/fleet"
	"rke/internal/pure/machine"
	"rke/internal/tools/retry"
	"rke/services"
)

// tryRestore puts the database on the seed and restores it there once, beside any data in use.
func tryRestore(c call) job {
	database, upload := c.Rescue.Database(), c.World.Record.Etcd.Restore.HostPath
	unpack, litter := c.unpackSnapshot(), []string{c.restoreScratch()}
	return job{do: func(ctx context.Context) error {
		err := retry.Within(fleet.TransferTimeout, func(ctx context.Context) error {
			to := docker.Destination{Path: upload, Overwrite: true}
			if err := c.remote.UploadFile(ctx, database, to); err != nil {
				return err
			}
			return unpack(ctx)
		})(ctx)
		if err != nil && !c.KeepUpload {
			litter = append(litter, upload)
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fleet.InspectTimeout)
		defer cancel()
		return errors.Join(err, c.remote.Docker.Delete(ctx, litter...))
	}}
}

func restore(c call) job {
	dirs, owner, unpack := c.host.Want.EtcdDirs, c.World.Config.Services.Etcd, c.unpackSnapshot()
	return job{timeout: fleet.TransferTimeout, do: func(ctx context.Context) error {
		if err := unpack(ctx); err != nil {
			return err
		}
		if err := c.remote.Docker.AdoptRestored(ctx, dirs, owner.UID, owner.GID); err != nil {
			return err
		}
		return c.remote.Docker.Delete(ctx, machine.RestoreDir)
	}}.thenRead(c.Observer.WAL(c.host))
}

// unpackSnapshot makes a member's data of the uploaded snapshot.
func (c call) unpackSnapshot() Work {
	e, scratch := c.World.Record.Etcd, c.restoreScratch()
	tool := services.EtcdRestore(c.World.Input(c.host), e.Restore.HostPath, e.Token, e.Restore.Bump, e.Restore.SkipHash)
	return func(ctx context.Context) error {
		// A killed run's tool may still be writing.
		if err := c.remote.Docker.Remove(ctx, tool.Name); err != nil {
			return err
		}
		if err := c.remote.Docker.Delete(ctx, scratch); err != nil {
			return err
		}
		_, err := c.remote.Docker.Run(ctx, tool)
		return err
	}
}

func (c call) restoreScratch() string { return path.Join(c.host.Want.EtcdDirs.Data, "restore.tmp") }
