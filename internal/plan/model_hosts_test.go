package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

// site is the truth that a run observes and changes: hosts, etcd and the API. It shares no code
// with the planner, and learns what a container does from its flags and files.
type site struct {
	servers  []*server
	clusters []*raft
	api      objects
	// state is the operator's .rkestate.
	state  []byte
	clock  time.Time
	lastID uint64
	// brokenNetwork keeps every Node from being Ready.
	brokenNetwork bool
	// proxyIsReplaced lets a node serve without kube-proxy.
	proxyIsReplaced bool
	// flannelIsEdited has it announce each host's public address.
	flannelIsEdited bool
	// needs are the workloads', and adjust changes what is seen of each host.
	needs  plan.Needs
	adjust func(*plan.Host)
	// requests are those of each node's pods. A node that is not listed has none.
	requests map[string]machine.Requests
	// oldPods have not been restarted since the CA was rotated.
	oldPods []string
}

type server struct {
	// address is the public one, and private is on a second interface.
	name, address, private string
	down                   bool
	containers             map[string]*container
	files                  map[string]machine.File
	images                 map[string]bool
	wal                    *identity
	remains                machine.Remains
	logLinks               []string
	orphanPods             bool
	pods                   pods
	// carried is set once containerd has the images of Docker's pods.
	carried bool
	// databaseSize is that of etcd's file, nearly all of which is history.
	databaseSize int64
	// cannotRun is a component that exits on this host, whatever its settings.
	cannotRun string
	// takenOut has what a step has stopped here, until it works again.
	takenOut service
}

type lifecycle int

const (
	starting lifecycle = iota // Docker says that it runs, and it does not serve yet
	running
	exited
	stopped // on request, so Docker leaves it alone
)

type container struct {
	machine.Container
	id        string
	life      lifecycle
	startedAt time.Time
	// What a process read as it started stays with it, whatever happens to the disk.
	files      map[string]machine.File
	member     *identity
	registered bool
	// shutOut is a kubelet that runs, and whose login the API refuses.
	shutOut bool
}

const (
	serverCount = 8
	walDir      = "/var/lib/etcd/member/wal"
	// brokenFlag makes any program exit. It is a real one, since reading cluster.yml refuses any other.
	brokenFlag = "tls-min-version"
	// unreadyFlag keeps an API server from being ready, though it reaches etcd.
	unreadyFlag = "etcd-readycheck-timeout"
	// externalEtcd is someone else's, and always well.
	externalEtcd = "etcd.test"
)

func newSite() *site {
	s := &site{clock: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), api: newObjects()}
	for i := 1; i <= serverCount; i++ {
		h := &server{name: fmt.Sprintf("n%d", i), address: fmt.Sprintf("192.0.2.%d", i)}
		h.private = fmt.Sprintf("198.51.100.%d", i)
		h.wipe()
		s.servers = append(s.servers, h)
	}
	return s
}

func (s *site) clone() *site {
	c := *s
	c.servers, c.clusters, c.api = nil, nil, s.api.clone()
	for _, h := range s.servers {
		twin := *h
		twin.images, twin.containers = maps.Clone(h.images), map[string]*container{}
		for name, original := range h.containers {
			twin.containers[name] = new(*original)
		}
		c.servers = append(c.servers, &twin)
	}
	for _, r := range s.clusters {
		twin := *r
		twin.members = slices.Clone(r.members)
		c.clusters = append(c.clusters, &twin)
	}
	return &c
}

// server finds a host by its name, its address or a URL on it.
func (s *site) server(key string) *server {
	key = addressIn(key)
	for _, h := range s.servers {
		if h.name == key || h.address == key || h.private == key {
			return h
		}
	}
	return nil
}

// at is server, with a host that never answers where there is none.
func (s *site) at(key string) *server {
	if h := s.server(key); h != nil {
		return h
	}
	return &server{down: true}
}

func addressIn(url string) string {
	address, _, _ := strings.Cut(strings.TrimPrefix(url, "https://"), ":")
	return address
}

func (s *site) newID() uint64 {
	s.lastID++
	return s.lastID
}

// wipe gives the host a fresh disk.
func (h *server) wipe() {
	*h = server{
		name: h.name, address: h.address, private: h.private, down: h.down,
		containers: map[string]*container{}, images: map[string]bool{},
	}
}

// wipeByScript deletes containers and directories, and leaves the pods running.
func (h *server) wipeByScript() {
	hadPods := h.orphanPods || h.containers[machine.Kubelet] != nil
	h.clean()
	h.orphanPods = hadPods
}

// wipeDirectories deletes them under the running processes.
func (h *server) wipeDirectories() { h.files, h.wal = nil, nil }

func (h *server) clean() {
	images, snapshots := h.images, h.remains.Snapshots
	h.wipe()
	h.images, h.remains.Snapshots = images, snapshots
}

func (s *site) powerOn(h *server) {
	h.down, h.orphanPods, h.pods, h.takenOut = false, false, pods{}, 0
	for _, c := range h.containers {
		c.life, c.member, c.registered, c.startedAt = starting, nil, false, s.tick()
		if c.RunOnce {
			c.life = exited
		}
	}
}

func (s *site) tick() time.Time {
	s.clock = s.clock.Add(2 * time.Second)
	return s.clock
}

func (s *site) start(h *server, spec machine.Container) {
	h.remains.Snapshots = h.remains.Snapshots || spec.Name == machine.Snapshots
	h.containers[spec.Name] = &container{Container: spec, id: fmt.Sprint(s.newID()), startedAt: s.tick()}
}

func (c *container) flag(name string) string {
	for _, arg := range c.Args {
		if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			return value
		}
	}
	return ""
}

// process returns the program if it is up.
func (h *server) process(name string) *container {
	if c := h.containers[name]; c != nil && c.life == running && !h.down {
		return c
	}
	return nil
}

// boot lets a container that is starting, or that Docker restarts, come up or exit.
func (s *site) boot(h *server, name string) {
	c := h.containers[name]
	if h.down || c == nil || c.life == running || c.life == stopped || c.life == exited && c.RunOnce {
		return
	}
	c.life, c.files = exited, h.files
	viable := c.flag(brokenFlag) == "" && !c.lacksFiles() && !h.portIsTaken(name) && c.hasValidCertificates(s.clock)
	if viable && name != h.cannotRun && (name != machine.Etcd || s.bootEtcd(h, c)) {
		c.life = running
	}
}

func (c *container) lacksFiles() bool {
	return slices.ContainsFunc(c.Args, func(arg string) bool {
		_, path, named := strings.Cut(arg, "="+machine.ConfigDir+"/")
		_, exists := c.files[path]
		_, isUsers := c.files[machine.ConfigDir+"/"+path]
		return named && !exists && !isUsers
	})
}

func (h *server) portIsTaken(name string) bool {
	return name == machine.APIServer && h.process(machine.APIProxy) != nil ||
		name == machine.APIProxy && h.process(machine.APIServer) != nil
}

// wait lets everything happen that needs only time.
func (s *site) wait() {
	for _, name := range machine.Components() {
		for _, h := range s.servers {
			s.boot(h, name)
		}
	}
	s.react()
}

// react lets running programs notice what has changed.
func (s *site) react() {
	s.reactInEtcd()
	s.reactInAPI()
	s.publishCAs()
	s.noteRecoveries()
}

func (s *site) healthy(h *server, name string) bool {
	c := h.process(name)
	switch {
	case c == nil:
		return false
	case name == machine.Etcd:
		return s.etcdStatus(h).Healthy
	case name == machine.APIServer:
		return s.listsHealthyVoter(c) && c.flag(unreadyFlag) == ""
	case name == machine.APIProxy:
		return slices.ContainsFunc(s.servers, func(other *server) bool {
			return s.healthy(other, machine.APIServer) &&
				(c.mentions(other.address+":6443") || c.mentions(other.private+":6443"))
		})
	}
	return true
}

func (c *container) mentions(text string) bool {
	for name, file := range c.files {
		if strings.Contains(name, "nginx") && strings.Contains(string(file.Content), text) {
			return true
		}
	}
	return false
}

func (s *site) listsHealthyVoter(apiServer *container) bool {
	return slices.ContainsFunc(strings.Split(apiServer.flag("etcd-servers"), ","), func(url string) bool {
		h := s.at(url)
		return addressIn(url) == externalEtcd || s.healthy(h, machine.Etcd) && h.answersAt(url, "listen-client-urls") &&
			apiServer.speaksTo(h.process(machine.Etcd))
	})
}

func (s *site) serving(name string) []*server {
	return slices.DeleteFunc(slices.Clone(s.servers), func(h *server) bool { return !s.healthy(h, name) })
}
