package docker

import (
	"context"
	"path"

	"rke/internal/pure/machine"
)

func purgeScript(args ...string) script {
	return script{name: "purge", uses: []string{"traces"}, access: writeFiles, args: args}
}

// EraseSnapshots deletes every file in the snapshots' directory, unless that is a network share.
func (e *Engine) EraseSnapshots(ctx context.Context) error {
	return e.runScript(ctx, "deleting the snapshots", purgeScript("files", machine.SnapshotDir, "*"))
}

func (e *Engine) eraseAuditLog(ctx context.Context, prefix string) error {
	dir := path.Join("/", prefix, machine.AuditDir)
	return e.runScript(ctx, "deleting the audit log", purgeScript("files", dir, "*audit*"))
}

// EraseSetAside deletes the data that SetAsideEtcd has renamed, and never a member's.
func (e *Engine) EraseSetAside(ctx context.Context, dirs machine.EtcdDirs) error {
	if err := checkPaths(dirs.Data, walDir(dirs)); err != nil {
		return err
	}
	return e.runScript(ctx, "deleting old data in "+dirs.Data, purgeScript("set-aside", dirs.Data, walDir(dirs)))
}
