package docker

import (
	"context"
	"path"
	"regexp"

	"rke/internal/pure/machine"
)

func purgeScript(args ...string) script {
	return script{name: "purge", uses: []string{"traces"}, access: writeFiles, args: args}
}

var snapshotFile = regexp.MustCompile(`^([^.].*(\.zip|\.rkestate|_etcd)|rke_etcd_snapshot_.*|pki\.bundle\.tar\.gz)$`)

// IsSnapshotFile reports whether rke or RKE1 could have left a finished file of this name among its snapshots.
func IsSnapshotFile(name string) bool { return snapshotFile.MatchString(name) }

// EraseSnapshots deletes those files and unfinished ones, unless their directory is a network share.
func (e *Engine) EraseSnapshots(ctx context.Context) error {
	return e.runScript(ctx, "deleting the snapshots", purgeScript("snapshots", machine.SnapshotDir))
}

func (e *Engine) eraseAuditLog(ctx context.Context, prefix string) error {
	dir := path.Join("/", prefix, machine.AuditDir)
	return e.runScript(ctx, "deleting the audit log", purgeScript("audit-log", dir))
}

// EraseSetAside deletes the data that SetAsideEtcd has renamed, and never a member's.
func (e *Engine) EraseSetAside(ctx context.Context, dirs machine.EtcdDirs) error {
	if err := checkPaths(dirs.Data, walDir(dirs)); err != nil {
		return err
	}
	return e.runScript(ctx, "deleting old data in "+dirs.Data, purgeScript("set-aside", dirs.Data, walDir(dirs)))
}
