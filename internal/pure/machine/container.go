package machine

import "time"

// Container names.
const (
	Etcd              = "etcd"
	Snapshots         = "etcd-rolling-snapshots"
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
	Containerd        = "containerd"
	Kubelet           = "kubelet"
	KubeProxy         = "kube-proxy"
	APIProxy          = "nginx-proxy"
	VirtualIP         = "api-virtual-ip"
	Sidekick          = "service-sidekick" // only RKE1 makes it
	Lock              = "rke-lock"
)

// Components names every long-lived container that rke runs.
func Components() []string {
	return []string{
		Etcd, Snapshots, APIServer, ControllerManager, Scheduler, Containerd, Kubelet, KubeProxy, APIProxy, VirtualIP,
	}
}

// Container labels.
const (
	NameLabel    = "io.rancher.rke.container.name"
	SpecLabel    = "io.rke.spec"      // a digest of the container and the files that it reads; RKE1 sets none
	VersionLabel = "io.rke.version"   // the Kubernetes or etcd version that it runs
	FormLabel    = "io.rke.etcd-form" // founder, joiner or steady
	ConfigLabel  = "io.rke.config"    // a digest of the kubelet's settings file
	LimitsLabel  = "io.rke.limits"    // the thresholds and reserves in that file
	HelperLabel  = "io.rke.helper"    // the job of a short-lived container
)

// Container is what should run. It always uses the host's network.
type Container struct {
	Name         string
	Image        string
	Entrypoint   []string
	Args         []string
	Env          []string
	Binds        []string // in docker run's -v form
	Labels       map[string]string
	User         string
	SecurityOpts []string
	Capabilities []string // besides Docker's usual ones
	Privileged   bool     // also joins the host's PID, UTS, user and cgroup namespaces
	ReadOnly     bool     // nothing can be written to the container's own layer
	RunOnce      bool     // no restart policy
	StopTimeout  time.Duration
}

// Instance is a container as it was seen. Its Container holds what Docker reports.
type Instance struct {
	Container
	ID         string
	Running    bool // false while Docker waits to restart it
	Restarting bool
	Restarts   int
	ExitCode   int
	StartedAt  time.Time // by the host's clock
	LogPath    string
}

// Stranded is volume data that an old kubelet let pods write into its container's own layer.
type Stranded struct {
	Container string // its ID
	Dirs      []string
	Pods      []string // those that the kubelet has mounted it for
	InUse     bool     // a running process has it mounted
}

// Probe says how to ask a component for its health, from the host itself.
type Probe struct {
	URL    string // http or https; empty if running is all that can be asked
	Socket string // a CRI socket, instead of URL
	// SelfSigned says that the certificate behind URL is the component's own, and cannot be verified.
	SelfSigned bool
}
