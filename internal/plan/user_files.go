package plan

import (
	"maps"
	"path"
	"slices"
	"strings"

	"rke/internal/pure/machine"
	"rke/services"
)

// isUserFile tells one of cluster.yml's files among the names in machine.Disk.
func isUserFile(name string) bool { return path.IsAbs(name) }

// createdFiles are those that rke may delete again: any other was on the host before cluster.yml listed it.
func (h *Host) createdFiles() (paths []string) {
	for line := range strings.Lines(string(h.Disk.Files[machine.CreatedFile].Content)) {
		if line = strings.TrimSuffix(line, "\n"); isUserFile(line) {
			paths = append(paths, line)
		}
	}
	return paths
}

func (w *World) unlistedFiles(h *Host) (unlisted map[string]machine.File) {
	wanted := services.UserFiles(w.Config, h.Node, h.Prefix)
	for _, file := range h.createdFiles() {
		_, listed := wanted[file]
		if have, exists := h.Disk.Files[file]; exists && !listed {
			if unlisted == nil {
				unlisted = map[string]machine.File{}
			}
			unlisted[file] = have
		}
	}
	return unlisted
}

// reads reports whether some component names one of cluster.yml's files.
func (h *Host) reads(file string) bool {
	for _, c := range h.Want.Components {
		if _, named := c.Files[file]; named {
			return true
		}
	}
	return false
}

func (w *World) renderUserFiles(h *Host) {
	wanted := services.UserFiles(w.Config, h.Node, h.Prefix)
	for name, c := range h.Want.Components {
		if slices.ContainsFunc(c.Drops, h.reads) {
			c.Drops = slices.DeleteFunc(slices.Clone(c.Drops), h.reads)
			h.Want.Components[name] = w.compare(h, c.Component)
		}
	}
	for _, file := range h.createdFiles() {
		if _, listed := wanted[file]; !listed && !h.reads(file) {
			h.Want.Obsolete = append(h.Want.Obsolete, file)
		}
	}
	maps.DeleteFunc(wanted, func(file string, want machine.File) bool {
		return sameFile(h.Disk.Files[file], want) || h.reads(file)
	})
	h.Want.LooseFiles = wanted
}

// UnlistedButRead are the files that a host keeps only because a component names them.
func (w *World) UnlistedButRead(h *Host) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.unlistedFiles(h))), func(file string) bool {
		return !h.reads(file)
	})
}

// deletedUserFiles are those that a WriteFiles step removes.
func (h *Host) deletedUserFiles(a Action) (files []string) {
	for name := range strings.SplitSeq(a.Name, ",") {
		if files = append(files, h.Want.Components[name].Drops...); name == obsoleteFiles {
			files = append(files, h.Want.Obsolete...)
		}
	}
	return slices.DeleteFunc(files, func(file string) bool { return !isUserFile(file) })
}

// noteCreatedFiles adds the list of created files to a write that changes it.
func (h *Host) noteCreatedFiles(write map[string]machine.File, remove []string) {
	before := h.createdFiles()
	after := slices.DeleteFunc(slices.Clone(before), func(file string) bool { return slices.Contains(remove, file) })
	for file := range write {
		if _, exists := h.Disk.Files[file]; isUserFile(file) && !exists {
			after = append(after, file)
		}
	}
	if after = slices.Compact(slices.Sorted(slices.Values(after))); !slices.Equal(before, after) {
		write[machine.CreatedFile] = machine.File{Content: []byte(strings.Join(after, "\n") + "\n"), Mode: 0o600}
	}
}

// spreadLooseFiles takes one host at a time, and none after a failure. A named file goes with its component instead.
func (p *planner) spreadLooseFiles() {
	underWay := func(s Step) bool { return s.Kind == WriteFiles && s.Name == looseFiles }
	if p.Run.Halted() || p.Run.anyBusy(underWay) {
		return
	}
	for _, h := range p.Wanted(AnyNode) {
		if h.changeable() && h.Has(machine.Kubelet) && len(h.Want.LooseFiles) > 0 {
			write := Action{Kind: WriteFiles, Host: h.Node.Address, Name: looseFiles}
			p.add(PhaseFiles, write, "the host's copy is missing or differs")
			return
		}
	}
}

func (h *Host) looseFileNames() string {
	return strings.Join(slices.Sorted(maps.Keys(h.Want.LooseFiles)), ", ")
}

// userFileChanges reports whether a file that the component names is not as wanted.
func (h *Host) userFileChanges(component string) bool {
	for file, want := range h.Want.Components[component].Files {
		if isUserFile(file) && !sameFile(h.Disk.Files[file], want) {
			return true
		}
	}
	return false
}
