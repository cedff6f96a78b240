// Package machine holds the plain values that describe one host: what was seen on it, and
// what should run there. It lets the packages that decide stay apart from those that act.
package machine

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"time"
)

// Engine is what Docker says of itself and its host.
type Engine struct {
	ID                 string
	Version            string
	ContainerdVersion  string
	OperatingSystem    string // as in os-release's PRETTY_NAME
	OSType             string
	Arch               string // in Go's spelling: amd64, arm64
	Kernel             string
	RootDir            string
	DefaultRuntime     string
	CgroupDriver       string
	CgroupV2           bool
	SELinux            bool
	AppArmor           bool
	Rootless           bool
	Mirrors            []string
	InsecureRegistries []string // names and CIDRs
	MemoryBytes        int64
	Cores              int
	ClockOffset        time.Duration // the host's clock minus ours
}

// System is what only a Survey can tell.
type System struct {
	MachineID          string
	BootID             string
	InitStarted        string // in ticks since the boot; it tells that a host which is a container has restarted
	NetworkNamespace   string // tells apart hosts that are containers on one kernel
	SystemdResolved    bool
	Systemd            bool
	LegacyIptables     bool
	CanLowerOOMScore   bool
	CanSizeConntrack   bool
	DockerSocketGID    int
	ContainerdPath     string   // empty if the host has no such program
	ProxyEnv           []string // dockerd's HTTP_PROXY, HTTPS_PROXY and NO_PROXY as K=V; may hold passwords
	RegistryCerts      []string // paths of the files under /etc/docker/certs.d
	Addresses          []Address
	Listening          []Port
	MissingModules     []string // needed, and neither loaded, built in nor installed
	MissingControllers []string // cgroup controllers
	FreeBytes          int64    // on the file system of Docker's root
	Store              Space    // the file system that holds the pods' store, or would
	StoreWithDocker    bool     // Survey.DockerStore is the place for a store that cluster.yml does not place
	NoExecMount        string   // the mount point of the snapshot agent's directory, if that is noexec
	Firewall           Firewall
	OrphanPods         bool // our pods run, but Survey.RuntimeRoot's store or the CNI settings are gone
}

// Firewall is a service that filters forwarded traffic too.
type Firewall struct {
	Name string // firewalld or ufw; empty if neither runs
	// Names are the networks and interfaces that its lasting rules mention, and "all" if it lets everything pass.
	Names []string
}

// Space is the room on a file system, or in memory.
type Space struct{ Free, Size int64 }

// Port is a TCP or UDP port.
type Port struct {
	Number int
	UDP    bool
}

// Survey says where to look on a host's disk.
type Survey struct {
	Prefix       string   // the host's prefix path
	DockerRoot   string   // Engine.RootDir
	WALDirs      []string // every directory in which etcd's log might be
	RuntimeRoot  string   // the second containerd's store; if empty, OrphanPods stays false
	DockerStore  string   // a place on Docker's disk that may stand in for DefaultStore
	DockerSocket string   // if empty, Docker's usual one
	// AuthenticationFile, if set, is the API server's authentication-config.
	AuthenticationFile string
	KubeletRoot        string
	UserFiles          []string // the host's paths of cluster.yml's files
}

// Disk is the result of a Survey.
type Disk struct {
	System System
	Usage  Usage
	// Files holds what lies in <prefix>/etc/kubernetes and its ssl and rke directories,
	// by path relative to it, such as "ssl/kube-ca.pem". Survey.UserFiles are under their absolute paths.
	Files map[string]File
	// WALs has an entry for each surveyed directory that holds a log. Only a log means data.
	WALs map[string]WAL
	// VirtualIPs are the addresses that an agent has put on the host. System.Addresses never has them.
	VirtualIPs []string
	// Snapshots are the zips in SnapshotDir, on a host that has a log.
	Snapshots []SnapshotFile
	// Remains are looked for only where there is no log.
	Remains Remains
	// LogLinks are the names of the working links in LogLinkDir.
	LogLinks []string
	// Agents are the names of the rke executables that were copied here to take scheduled snapshots.
	Agents []string
	// Authentication is the content of Survey.AuthenticationFile, if that exists.
	Authentication string
}

// SnapshotFile is a file in SnapshotDir.
type SnapshotFile struct {
	Name string
	// Named is set if it is a whole zip that nothing prunes.
	Named bool
	// Mark is that of the lineage that labelled it, or empty.
	Mark string
}

// LineageMark stands for a lineage in the names and labels of its snapshots.
func LineageMark(lineage string) string {
	sum := sha256.Sum256([]byte(lineage))
	return fmt.Sprintf("_%x_", sum[:4])
}

// Remains are the copies of etcd's data that outlast a member.
type Remains struct {
	Snapshots bool // on a disk of the host's own
	SetAside  bool
}

// File is a host file with its content.
type File struct {
	Content  []byte
	Mode     fs.FileMode
	UID, GID int
}

// WAL identifies the etcd member that wrote a log. Zero IDs mean a log that could not be read.
type WAL struct {
	ClusterID, MemberID uint64
}

// EtcdDirs are etcd's directories as the host names them.
type EtcdDirs struct {
	Data, WAL string
}

// Paths on a host. Those under ConfigDir are relative to it.
const (
	ConfigDir     = "/etc/kubernetes" // under the prefix path on the host, bare in containers
	StateCopyFile = "rke/cluster.rkestate"
	OwnerFile     = "rke/cluster-id"
	CreatedFile   = "rke/created-files" // one a line: those of cluster.yml's files that the host did not have before
	LogLinkDir    = "/var/lib/rancher/rke/log"
	AuditDir      = "/var/log/kube-audit" // under the prefix path on the host, bare in containers
	SnapshotDir   = "/opt/rke/etcd-snapshots"
	RestoreDir    = "/opt/rke/etcd-snapshots-restore"
	DefaultStore  = "/var/lib/rke/containerd"
	RuntimeDir    = "/run/rke/containerd"
	RuntimeSocket = RuntimeDir + "/containerd.sock"
	ShimCgroup    = "rke-shims"
)
