package services

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// UserFiles are those of cluster.yml's files that a node gets, by their paths on the host.
// /etc/kubernetes lies under the prefix path, as for rke's own.
func UserFiles(c *config.Cluster, n config.Node, prefix string) (files map[string]machine.File) {
	for _, f := range c.Files {
		if !f.GoesTo(n) {
			continue
		}
		if files == nil {
			files = map[string]machine.File{}
		}
		if isWithin(f.Path, machine.ConfigDir) {
			f.Path = onHost(prefix, f.Path)
		}
		files[f.Path] = machine.File{Content: []byte(f.Content), Mode: f.Permissions()}
	}
	return files
}

// userFiles has the unlisted ones too.
func (n node) userFiles() map[string]machine.File {
	files := maps.Collect(maps.All(n.UnlistedFiles))
	maps.Copy(files, UserFiles(n.Cluster, n.Node, n.Prefix))
	return files
}

// withUserFiles gives a component the files that it names, directly or in one of those, so that it is restarted
// with them. A file that no bind leads to gets one. An unlisted file stays as it is while its very path is named.
func (n node) withUserFiles(c Component) (Component, error) {
	pending := n.userFiles()
	if len(pending) == 0 {
		return c, nil
	}
	for name := range c.Files {
		file := onHost(n.Prefix, inContainer(name))
		if _, unlisted := n.UnlistedFiles[file]; unlisted {
			delete(pending, file)
		} else if _, clashes := pending[file]; clashes {
			return c, blame("files", fmt.Errorf("rke writes %s for %s from other keys of cluster.yml; "+
				"choose another path", inContainer(name), c.Container.Name))
		}
	}
	c.Files = maps.Collect(maps.All(c.Files))
	for found := true; found; {
		found = false
		for _, file := range slices.Sorted(maps.Keys(pending)) {
			if _, unlisted := n.UnlistedFiles[file]; !c.names(file) && (unlisted || !n.readsAround(c, file)) {
				continue
			}
			if needsBind(c.Container, file) {
				c.Container.Binds = append(slices.Clone(c.Container.Binds), samePath(file, "ro"))
			}
			c.Files[file], found = pending[file], true
			delete(pending, file)
		}
	}
	for _, file := range slices.Sorted(maps.Keys(pending)) {
		if n.readsAround(c, file) {
			c.Drops = append(c.Drops, file)
		}
	}
	return c, nil
}

// names reports whether the component's flags, variables or files hold a path at which it would see a host's file.
func (c Component) names(file string) bool {
	texts := slices.Concat(c.Container.Args, c.Container.Env)
	for _, read := range c.Files {
		texts = append(texts, string(read.Content))
	}
	return slices.ContainsFunc(pathsIn(c.Container, file), func(seen string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return holdsPath(text, seen) })
	})
}

// readsAround reports whether a component is given the file's directory, or a bind of the file.
// containerd watches the directories that it names, or reads them at each use.
func (n node) readsAround(c Component, file string) bool {
	dir, name := path.Dir(file), c.Container.Name
	return dir != "/" && name != machine.Containerd && c.names(dir) || n.userBinds(name, file)
}

// holdsPath does not take /etc/ca.pem for a part of /etc/ca.pem.old or /host/etc/ca.pem.
func holdsPath(text, file string) bool {
	const boundary = `[^\w./-]`
	return strings.Contains(text, file) &&
		regexp.MustCompile(`(^|`+boundary+`)`+regexp.QuoteMeta(strings.ToValidUTF8(file, ""))+`/?($|`+boundary+`)`).
			MatchString(text)
}

// pathsIn lists where a container sees a host's file, or would once that is bound.
func pathsIn(c machine.Container, file string) []string {
	paths := []string{file}
	for _, bind := range c.Binds {
		if source, target := splitBind(bind); path.IsAbs(source) && (source == "/" || isWithin(file, source)) {
			paths = append(paths, path.Join(target, strings.TrimPrefix(file, source)))
		}
	}
	return paths
}

// needsBind is false for the kubelet and containerd, which run among the host's files.
func needsBind(c machine.Container, file string) bool {
	covers := func(bind string) bool { return isWithin(file, targetOf(bind)) }
	return c.Name != machine.Kubelet && c.Name != machine.Containerd && len(pathsIn(c, file)) == 1 &&
		!slices.ContainsFunc(c.Binds, covers)
}

// userBinds reports whether a component's extra_binds has the file, or its directory.
func (n node) userBinds(component, file string) bool {
	s := n.Cluster.Services
	binds := map[string][]string{
		machine.Etcd: s.Etcd.ExtraBinds, machine.APIServer: s.KubeAPI.ExtraBinds,
		machine.ControllerManager: s.KubeController.ExtraBinds, machine.Scheduler: s.Scheduler.ExtraBinds,
		machine.KubeProxy: s.KubeProxy.ExtraBinds,
		machine.Kubelet:   slices.Concat(s.Kubelet.ExtraBinds, n.Node.Kubelet.ExtraBinds),
	}
	return slices.ContainsFunc(binds[component], func(bind string) bool {
		source, _ := splitBind(bind)
		return source == file || source == path.Dir(file)
	})
}
