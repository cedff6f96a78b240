//go:build bench

package bench

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/internal/run"
	"rke/test/harness"
)

const (
	// controlPlaneHosts is the number of control plane hosts. The first also runs etcd.
	controlPlaneHosts = 3
	// Scheduled snapshots are off, since their container depends on the binary's version.
	scaleSettings = harness.PlainFlannel + "ssh_key_path: key\nservices: {etcd: {backup_config: {enabled: false}}, " +
		"kube-controller: {cluster_cidr: 10.64.0.0/12}}\n" // the default has room for 256 nodes
)

// simulatedSite is a finished cluster. What its hosts hold comes from the planner's dry run.
type simulatedSite struct {
	dir      string
	world    *plan.World
	key      ssh.Signer
	hosts    []*simulatedHost
	bastion  *sshServer
	backends *backends
}

type simulatedHost struct {
	*sshServer
	name string
	seen *plan.Host
}

func newSimulatedSite(b *testing.B) *simulatedSite {
	s := &simulatedSite{
		dir: b.TempDir(), world: &plan.World{Now: time.Now().Add(-time.Hour), HostKeys: map[string]string{}},
	}
	_, private, err := ed25519.GenerateKey(nil)
	harness.NoError(b, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	harness.NoError(b, err)
	s.key, err = ssh.NewSignerFromKey(private)
	harness.NoError(b, err)
	s.write(b, "key", pem.EncodeToMemory(block))
	s.bastion = startSSHServer(b, "127.1.255.1", s.key.PublicKey(), dialLoopback)
	return s
}

func (s *simulatedSite) write(b *testing.B, name string, content []byte) {
	harness.NoError(b, os.WriteFile(filepath.Join(s.dir, name), content, 0o600))
}

// grow makes it a cluster of this size to which `rke up` has nothing to do.
func (s *simulatedSite) grow(b *testing.B, size int, bastion bool) {
	w, known := s.world, len(s.hosts)
	for i := known; i < size; i++ {
		h := &simulatedHost{name: fmt.Sprintf("node-%04d", i)}
		h.sshServer = startSSHServer(b, fmt.Sprintf("127.1.%d.%d", i/250, i%250+1), s.key.PublicKey(),
			func(target string) (connection, error) { return s.backends.dial(h, target) })
		w.HostKeys[h.address] = h.keyLine
		s.hosts = append(s.hosts, h)
	}
	if bastion {
		w.HostKeys[s.bastion.address+":"+s.bastion.port] = s.bastion.keyLine
	}
	text := s.clusterFile(bastion)
	file, report := config.Parse(text)
	harness.NoError(b, report.Err("cluster.yml"))
	resolved, err := file.Resolve(w.Record.Pinned)
	harness.NoError(b, err)
	w.SetConfig(resolved)
	for _, h := range s.hosts[known:] {
		h.seen = w.Host(h.address)
		h.boot()
		w.Render(h.seen)
	}
	s.install(b)
	if s.backends == nil {
		s.backends = startBackends(b, s.hosts[0], w.Record.Keys)
		s.recordEtcd(b)
		s.install(b)
	}
	s.backends.register(b, s.hosts[known:])
	s.backends.applyAddons(b, resolved)
	s.write(b, "cluster.yml", text)
	s.write(b, "cluster.rkestate", w.StateFile)
}

func (s *simulatedSite) clusterFile(bastion bool) []byte {
	var text strings.Builder
	text.WriteString(scaleSettings)
	if bastion {
		fmt.Fprintf(&text, "bastion_host: {address: %s, port: %s, user: rke, ssh_key_path: key}\n",
			s.bastion.address, s.bastion.port)
	}
	text.WriteString("nodes:\n")
	for i, h := range s.hosts {
		role := "worker"
		if i == 0 {
			role = "controlplane, etcd"
		} else if i < controlPlaneHosts {
			role = "controlplane"
		}
		fmt.Fprintf(&text, "- {address: %s, port: %s, user: rke, hostname_override: %s, role: [%s]}\n",
			h.address, h.port, h.name, role)
	}
	return []byte(text.String())
}

func (h *simulatedHost) boot() {
	seen := h.seen
	seen.Unreachable, seen.Prefix = "", "/"
	seen.Instances, seen.Problems = map[string]machine.Instance{}, map[string]string{}
	seen.Engine = machine.Engine{
		ID: h.name, Version: "28.5.1", ContainerdVersion: "v1.7.28", OperatingSystem: "Debian GNU/Linux 13",
		OSType: "linux", Arch: "amd64",
		Kernel: "6.12.0", RootDir: "/var/lib/docker", DefaultRuntime: "runc", CgroupDriver: "systemd",
		CgroupV2: true, MemoryBytes: 16 << 30,
	}
	seen.Disk.System = machine.System{
		MachineID: h.name, BootID: h.name, Systemd: true, CanLowerOOMScore: true, CanSizeConntrack: true,
		ContainerdPath: "/usr/bin/containerd", FreeBytes: 100 << 30,
	}
}

func (s *simulatedSite) install(b *testing.B) {
	harness.NoError(b, run.Loop(b.Context(), s.world, &run.Predictor{World: s.world}))
}

// recordEtcd puts the real member in the place of the predicted one.
func (s *simulatedSite) recordEtcd(b *testing.B) {
	h, status, r := s.hosts[0].seen, s.backends.etcdStatus, s.world.Record
	h.SetEtcd(status)
	h.Disk.WALs[h.Want.EtcdDirs.WAL] = machine.WAL{ClusterID: status.ClusterID, MemberID: status.MemberID}
	r.Etcd.ClusterID = record.ID(status.ClusterID)
	content, err := record.Encode(r)
	harness.NoError(b, err)
	s.world.SetRecord(r, content)
}
