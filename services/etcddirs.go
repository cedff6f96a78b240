package services

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// EtcdDirsFor gives the host directories in which cluster.yml has etcd keep its data.
func EtcdDirsFor(c *config.Cluster, prefix string) (machine.EtcdDirs, error) {
	return EtcdDirsOf(etcdContainer(c.Services.Etcd.Service, prefix, flags{}))
}

// EtcdSettingOf gives what an etcd container sets a flag to, directly or through its variable.
func EtcdSettingOf(c machine.Container, flag string) string {
	if value, ok := Flag(c, flag); ok {
		return value
	}
	return envValue(c.Env, etcdVariable(flag))
}

// EtcdDirsOf gives the host directories in which an etcd container, rke's or RKE1's, keeps its data.
func EtcdDirsOf(c machine.Container) (machine.EtcdDirs, error) {
	data, wal := EtcdSettingOf(c, "data-dir"), EtcdSettingOf(c, "wal-dir")
	if data == "" {
		return machine.EtcdDirs{},
			errors.New("etcd has no data-dir: give it one in services.etcd.extra_args, or remove that key")
	}
	if wal == "" {
		wal = path.Join(data, "member/wal")
	}
	hostData, err := hostPath(c.Binds, "data-dir", data)
	if err != nil {
		return machine.EtcdDirs{}, err
	}
	hostWAL, err := hostPath(c.Binds, "wal-dir", wal)
	if err != nil {
		return machine.EtcdDirs{}, err
	}
	return machine.EtcdDirs{Data: hostData, WAL: hostWAL}, nil
}

// hostPath follows a directory of the container through the deepest bind that holds it.
func hostPath(binds []string, flag, dir string) (string, error) {
	dir = path.Join("/", dir)
	var source, target string
	for _, bind := range binds {
		s, t := splitBind(bind)
		if holds := dir == t || strings.HasPrefix(dir, t+"/"); holds && len(t) >= len(target) {
			source, target = s, t
		}
	}
	if !path.IsAbs(source) {
		return "",
			fmt.Errorf("etcd's %s %q is not on a directory of the host, so its data would be lost with the container: "+
				"bind one there in services.etcd.extra_binds", flag, dir)
	}
	return path.Join(source, strings.TrimPrefix(dir, target)), nil
}
