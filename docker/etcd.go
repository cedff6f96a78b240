package docker

import (
	"cmp"
	"context"
	"path"

	"rke/internal/pure/machine"
)

// PrepareEtcd makes etcd's directories private to their owner. Where there is no log, it sets
// aside the member directory that a failed start left.
func (e *Engine) PrepareEtcd(ctx context.Context, dirs machine.EtcdDirs, uid, gid int) error {
	return e.changeEtcd(ctx, "preparing", dirs, "prepare", owner(uid, gid))
}

// SetAsideEtcd renames a stopped member's data to set-aside-<time>, its log first.
func (e *Engine) SetAsideEtcd(ctx context.Context, dirs machine.EtcdDirs) error {
	return e.changeEtcd(ctx, "setting aside", dirs, "set-aside", "")
}

// AdoptRestored moves <Data>/restore.tmp/member into place, its log last. It never replaces a log.
func (e *Engine) AdoptRestored(ctx context.Context, dirs machine.EtcdDirs, uid, gid int) error {
	return e.changeEtcd(ctx, "restoring", dirs, "adopt", owner(uid, gid))
}

func (e *Engine) changeEtcd(ctx context.Context, doing string, dirs machine.EtcdDirs, action, owner string) error {
	if err := checkPaths(dirs.Data, walDir(dirs)); err != nil {
		return err
	}
	return e.runScript(ctx, doing+" etcd's data in "+dirs.Data, etcdScript(dirs, action, owner))
}

func etcdScript(dirs machine.EtcdDirs, action, owner string) script {
	return script{name: "etcd", access: writeFiles, args: []string{action, dirs.Data, walDir(dirs), owner}}
}

func walDir(dirs machine.EtcdDirs) string {
	return cmp.Or(dirs.WAL, path.Join(dirs.Data, "member/wal"))
}
