package plan

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/pki"
	"rke/services"
)

// Want is what a host should hold. It is worked out when the host or the record changes,
// so that Next stays cheap.
type Want struct {
	Components map[string]Wanted
	EtcdDirs   machine.EtcdDirs
	Meta       machine.NodeMeta
	Obsolete   []string // files
	Limits     Limits
	// LooseFiles are those of cluster.yml's files that no component names, where they are due.
	LooseFiles map[string]machine.File
	// Marks are the owner file and the state copy, where they are due.
	Marks map[string]machine.File
	Err   error
}

// Wanted is a component, and how the host's files fall short of it.
type Wanted struct {
	services.Component
	Digest string
	Stale  []string // a reason for each file
}

// shared is what rendering needs of the cluster as a whole.
type shared struct {
	byAddress   map[string]*Host
	wantedNames map[string]bool
	reusedNames map[string]bool
	skew        time.Duration
	etcdServers []string
	apiServers  []string
	hasWorkers  bool
	clusterID   string
	// known and knownNames have the hosts that the record lists.
	known, knownNames map[string]bool
	decoded           map[[sha256.Size]byte]decoded
	// unrecorded reports that the record lacks something of cluster.yml.
	unrecorded bool
	rendered   map[*Host]rendering
	// checked has the verdicts on certificates under the present keys.
	checked map[[sha256.Size]byte]string
}

// SetConfig makes a resolved file the wanted one, and lists its hosts with those that left it.
// Hosts that are already listed keep what was seen of them.
func (w *World) SetConfig(c *config.Cluster) {
	w.Config = c
	seen := w.shared.byAddress
	w.shared = shared{byAddress: map[string]*Host{}, wantedNames: map[string]bool{}, rendered: map[*Host]rendering{}}
	w.Hosts = nil
	for i, n := range slices.Concat(c.Nodes, w.Record.Known()) {
		if w.Host(n.Address) != nil {
			continue
		}
		h := cmp.Or(seen[n.Address], &Host{Unreachable: "it was not contacted"})
		h.Node, h.Departed = n, i >= len(c.Nodes)
		w.shared.byAddress[n.Address] = h
		w.Hosts = append(w.Hosts, h)
	}
	slices.SortFunc(w.Hosts, byName)
	w.shared.reusedNames = map[string]bool{}
	for i := 1; i < len(w.Hosts); i++ {
		if name := w.Hosts[i].Name(); name == w.Hosts[i-1].Name() {
			w.shared.reusedNames[name] = true
		}
	}
	for _, h := range w.Wanted(AnyNode) {
		w.shared.wantedNames[h.Name()] = true
		w.shared.hasWorkers = w.shared.hasWorkers || h.Node.IsWorker()
	}
	w.SetRecord(w.Record, w.StateFile)
}

// SetRecord replaces the record and its file's content.
func (w *World) SetRecord(r record.Record, file []byte) {
	if !reflect.DeepEqual(r.Keys, w.Record.Keys) {
		w.shared.checked = nil
	}
	w.Record, w.StateFile = r, file
	if w.Config == nil {
		return
	}
	if skew := w.ClockSkew(); skew != w.shared.skew {
		w.shared.skew, w.shared.checked = skew, nil
	}
	w.shared.clusterID = r.ID()
	w.shared.known, w.shared.knownNames = map[string]bool{}, map[string]bool{}
	for _, n := range r.Known() {
		w.shared.known[n.Address], w.shared.knownNames[n.Name()] = true, true
	}
	w.listServers()
	w.shared.unrecorded = !r.Exists() || r.Unmigrated || !sameJSON(r.Config, w.recordedConfig())
	for address, key := range w.HostKeys {
		if h := w.Host(address); r.HostKeys[address] != key && (h == nil || !h.Departed) {
			w.shared.unrecorded = true
		}
	}
	for _, h := range w.Hosts {
		w.Render(h)
	}
}

// listServers chooses the etcd members and API servers that clients are pointed at.
func (w *World) listServers() {
	w.shared.etcdServers, w.shared.apiServers = nil, nil
	for _, h := range w.unfenced(w.Wanted(config.Node.IsEtcd)) {
		w.shared.etcdServers = append(w.shared.etcdServers, services.ClientURL(h.Node))
	}
	for _, h := range w.unfenced(w.Wanted(config.Node.IsControlPlane)) {
		w.shared.apiServers = append(w.shared.apiServers, h.Node.InternalAddress)
	}
}

// recordedConfig is cluster.yml as the record keeps it. The order of nodes means nothing.
func (w *World) recordedConfig() *config.Cluster {
	c := w.Config.Redacted()
	byName := func(a, b config.Node) int { return cmp.Compare(a.Name(), b.Name()) }
	c.Nodes = slices.SortedFunc(slices.Values(c.Nodes), byName)
	c.RotateCertificates, c.RotateEncryptionKey = nil, false
	return c
}

func sameJSON(a, b any) bool {
	first, err1 := json.Marshal(a)
	second, err2 := json.Marshal(b)
	return err1 == nil && err2 == nil && bytes.Equal(first, second)
}

// Input describes a host to package services.
func (w *World) Input(h *Host) services.Input {
	return services.Input{
		Cluster: w.Config, Node: h.Node, Engine: h.Engine, System: h.Disk.System, Prefix: h.Prefix,
		Lineage: w.Record.Lineage, Keys: w.Record.Keys, Issuer: w.Record.Issuer, Audiences: w.Record.Audiences,
		Encryption: w.Record.Encryption.Config, Authentication: h.Disk.Authentication, EtcdVersion: w.EtcdVersion(),
		StoreInUse: h.storeInUse(), SecondIssuer: w.Record.SecondIssuer, HeldLimits: h.Want.Limits.inForce(),
		UnlistedFiles: w.unlistedFiles(h),
		EtcdServers:   w.shared.etcdServers, APIServers: w.shared.apiServers,
		AgentVersion: w.agentVersion(h), RKE1AgentImage: w.rke1AgentImage(h),
		UnverifiedKubelets: w.Record.Takeover.Converting, FormerEtcdAddresses: w.Record.Etcd.Former[h.Node.Address],
	}
}

// EtcdVersion is the version that etcd's members should run now.
func (w *World) EtcdVersion() config.Version {
	if v, err := config.ParseVersion(w.Record.EtcdVersion); err == nil {
		return v
	}
	return w.Config.EtcdVersion()
}

// Render works out what a host should hold, and whose it is.
func (w *World) Render(h *Host) {
	h.Want, h.Foreign = Want{Meta: nodeMeta(h.Node)}, ""
	if !h.Seen() {
		return
	}
	h.Want.EtcdDirs, h.Want.Err = services.EtcdDirsFor(w.Config, h.Prefix)
	h.Foreign = w.foreign(h)
	if h.Want.Err != nil || !w.Record.Exists() {
		return
	}
	if !h.Departed {
		h.Want.Limits = w.weighLimits(h)
	}
	components, err := w.components(h)
	if h.Want.Err = err; err != nil {
		return
	}
	for _, name := range h.Strangers {
		if _, needed := components[name]; needed && !h.Departed {
			h.Want.Err = fmt.Errorf("its container %s is not rke's, so the host was left alone. "+
				"Free the name with `docker rename`, and run again", name)
			return
		}
	}
	h.Want.Components = make(map[string]Wanted, len(components))
	for name, c := range components {
		h.Want.Components[name] = w.compare(h, c)
	}
	if unread := h.unreadFiles(); len(unread) > 0 {
		h.Want.Obsolete = services.Obsolete(w.Input(h), unread)
	}
	w.renderMarks(h)
	w.renderUserFiles(h)
}

// rendering is a host's components and what they were made from.
type rendering struct {
	input      services.Input
	leaver     bool
	components map[string]services.Component
}

// components renders a host's components again only if their input has changed.
func (w *World) components(h *Host) (map[string]services.Component, error) {
	in := w.Input(h)
	// A member that is to leave may first have to be started, to give the others a quorum.
	leaver := h.hasWAL() && !h.Node.IsEtcd() && !w.Config.ExternalEtcd()
	if last := w.shared.rendered[h]; last.leaver == leaver && reflect.DeepEqual(last.input, in) {
		return last.components, nil
	}
	components, err := services.Components(in)
	if err == nil && leaver {
		var asMember map[string]services.Component
		member := in
		member.Node.Role = []string{config.RoleEtcd}
		asMember, err = services.Components(member)
		components[machine.Etcd] = asMember[machine.Etcd]
	}
	if err == nil {
		w.shared.rendered[h] = rendering{in, leaver, components}
	}
	return components, err
}

// unreadFiles are those on the host that are neither a mark nor read by a component.
func (h *Host) unreadFiles() []string {
	files := maps.Clone(h.Disk.Files)
	delete(files, machine.OwnerFile)
	delete(files, machine.StateCopyFile)
	maps.DeleteFunc(files, func(name string, _ machine.File) bool {
		_, isUsersToo := h.Disk.Files[path.Join("/", h.Prefix, machine.ConfigDir, name)]
		return name == machine.CreatedFile || isUserFile(name) || isUsersToo
	})
	for _, c := range h.Want.Components {
		for path := range c.Files {
			delete(files, path)
		}
		for _, leaf := range c.Leaves {
			delete(files, leaf.CertFile())
			delete(files, leaf.KeyFile())
		}
	}
	return slices.Sorted(maps.Keys(files))
}

func (w *World) renderMarks(h *Host) {
	h.Want.Marks = map[string]machine.File{}
	marks := map[string][]byte{machine.OwnerFile: ownerMark(w.shared.clusterID, w.Record.Lineage)}
	if EtcdOrControlPlane(h.Node) {
		marks[machine.StateCopyFile] = w.StateFile
	} else if _, ok := h.Disk.Files[machine.StateCopyFile]; ok {
		h.Want.Obsolete = append(h.Want.Obsolete, machine.StateCopyFile)
	}
	for path, content := range marks {
		if !bytes.Equal(h.Disk.Files[path].Content, content) {
			h.Want.Marks[path] = machine.File{Content: content, Mode: 0o600}
		}
	}
}

func (w *World) compare(h *Host, c services.Component) Wanted {
	want := Wanted{Component: c}
	for _, path := range slices.Sorted(maps.Keys(c.Files)) {
		if have, ok := h.Disk.Files[path]; !ok {
			want.Stale = append(want.Stale, path+" is missing")
		} else if !sameFile(have, c.Files[path]) {
			want.Stale = append(want.Stale, path+" changed")
		}
	}
	for _, path := range c.Drops {
		want.Stale = append(want.Stale, path+" is no longer listed")
	}
	var certs [][]byte
	for _, leaf := range c.Leaves {
		certs = append(certs, h.Disk.Files[leaf.CertFile()].Content)
		if reason := w.reissueReason(h, c, leaf); reason != "" {
			want.Stale = append(want.Stale, "certificate "+leaf.Name+" must be reissued: "+reason)
		}
	}
	want.Digest = c.Digest(certs...)
	return want
}

func sameFile(a, b machine.File) bool {
	return bytes.Equal(a.Content, b.Content) && a.Mode.Perm() == b.Mode.Perm() && a.UID == b.UID && a.GID == b.GID
}

func (w *World) reissueReason(h *Host, c services.Component, leaf pki.Leaf) string {
	cert, key := h.Disk.Files[leaf.CertFile()], h.Disk.Files[leaf.KeyFile()]
	reason := w.check(leaf, pki.Pair{Cert: string(cert.Content), Key: string(key.Content)})
	if reason == "" && (key.UID != c.LeafOwner.UID || key.GID != c.LeafOwner.GID) {
		return "its owner changed"
	}
	return reason
}

// check judges each certificate once: verifying its signature is most of the cost of a Render.
func (w *World) check(leaf pki.Leaf, pair pki.Pair) string {
	key := sha256.Sum256(fmt.Append(nil, leaf, pair.Cert, "\x00", pair.Key))
	reason, ok := w.shared.checked[key]
	if !ok {
		if w.shared.checked == nil {
			w.shared.checked = map[[sha256.Size]byte]string{}
		}
		reason = w.Record.Keys.Check(leaf, pair, w.ClusterTime())
		w.shared.checked[key] = reason
	}
	return reason
}

// Files returns what a WriteFiles step writes and removes. It issues certificates, so call it once.
func (w *World) Files(s Step) (write map[string]machine.File, remove []string, err error) {
	write, remove, issue := w.FilesToIssue(s)
	return write, remove, issue()
}

// FilesToIssue is Files in two parts. Making keys is slow, so issue, which adds the certificates to write, may
// run on any goroutine.
func (w *World) FilesToIssue(s Step) (write map[string]machine.File, remove []string, issue func() error) {
	h := w.Host(s.Host)
	write = maps.Clone(h.Want.Marks)
	leaves, owners := map[string]pki.Leaf{}, map[string]services.Owner{}
	for name := range strings.SplitSeq(s.Name, ",") {
		switch name {
		case obsoleteFiles:
			remove = append(remove, h.Want.Obsolete...)
		case looseFiles:
			maps.Copy(write, h.Want.LooseFiles)
		}
		c := h.Want.Components[name]
		remove = append(remove, c.Drops...)
		for path, file := range c.Files {
			if have, ok := h.Disk.Files[path]; !ok || !sameFile(have, file) {
				write[path] = file
			}
		}
		for _, leaf := range c.Leaves {
			if w.reissueReason(h, c.Component, leaf) != "" {
				leaves[leaf.Name], owners[leaf.Name] = leaf, c.LeafOwner
			}
		}
	}
	h.noteCreatedFiles(write, remove)
	keys, now := w.Record.Keys, w.IssueTime()
	return write, remove, func() error {
		for name, leaf := range leaves {
			pair, err := keys.Issue(leaf, now)
			if err != nil {
				return err
			}
			owner := owners[name]
			for path, text := range map[string]string{leaf.CertFile(): pair.Cert, leaf.KeyFile(): pair.Key} {
				write[path] = machine.File{Content: []byte(text), Mode: 0o600, UID: owner.UID, GID: owner.GID}
			}
		}
		return nil
	}
}

// Wrote notes that Files' result is on the host.
func (w *World) Wrote(h *Host, write map[string]machine.File, remove []string) {
	files := map[string]machine.File{}
	maps.Copy(files, h.Disk.Files)
	maps.Copy(files, write)
	for _, path := range remove {
		delete(files, path)
	}
	h.Disk.Files = files
	w.Render(h)
}

// Container returns what a Start step runs.
func (w *World) Container(s Step) machine.Container {
	h := w.Host(s.Host)
	want := h.Want.Components[s.Name]
	c := want.Container
	c.Labels = maps.Clone(c.Labels)
	c.Labels[machine.SpecLabel] = want.Digest
	switch s.Form {
	case services.FormFounder:
		return services.Founder(c, w.Record.Etcd.Token)
	case services.FormJoiner:
		return services.Joiner(c, w.Etcd().initialCluster(h))
	}
	return c
}

func nodeMeta(n config.Node) machine.NodeMeta {
	meta := machine.NodeMeta{Labels: services.NodeLabels(n), Annotations: services.NodeAnnotations(n)}
	for _, t := range services.NodeTaints(n) {
		meta.Taints = append(meta.Taints, machine.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect})
	}
	return meta
}
