//go:build linux

package harness

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Host is one of a lab's machines.
type Host struct {
	lab    *Lab
	Number int
}

// Host is the host with this number, counted from 1. Start boots one beyond those of NewLab.
func (l *Lab) Host(number int) Host { return Host{l, number} }

// Name is the host name, and the node name that Config gives it.
func (h Host) Name() string { return "node" + strconv.Itoa(h.Number) }

// Address is the host's IP address.
func (h Host) Address() string { return "10.77.0." + strconv.Itoa(10+h.Number) }

// Command is a program to run on the host as root.
func (h Host) Command(argv ...string) *exec.Cmd {
	return h.lab.script("lab", append([]string{"on", strconv.Itoa(h.Number)}, argv...)...)
}

// Try runs a program on the host as root, and returns its trimmed standard output.
func (h Host) Try(argv ...string) (string, error) { return stdoutOf(h.Command(argv...)) }

// Run is Try for a program that must succeed.
func (h Host) Run(t testing.TB, argv ...string) string {
	t.Helper()
	out, err := h.Try(argv...)
	NoError(t, err)
	return out
}

// Await repeats a program until it succeeds.
func (h Host) Await(t testing.TB, what string, argv ...string) {
	t.Helper()
	Eventually(t, what, func() error {
		_, err := h.Try(argv...)
		return err
	})
}

// Shell runs a script that must succeed.
func (h Host) Shell(t testing.TB, script string) string {
	t.Helper()
	return h.Run(t, "sh", "-ec", script)
}

// Inspect prints a Docker container in this format.
func (h Host) Inspect(t testing.TB, container, format string) string {
	t.Helper()
	return h.Run(t, "docker", "inspect", "-f", format, container)
}

// ReadFile returns a file of the host, byte for byte.
func (h Host) ReadFile(t testing.TB, path string) string {
	t.Helper()
	return Run(t, h.Command("cat", path)).Must(t).Stdout
}

// WriteFile writes a file on the host, making its directory.
func (h Host) WriteFile(t testing.TB, path, content string) {
	t.Helper()
	h.feed(t, content, "sh", "-ec", `mkdir -p "${1%/*}/"; cat >"$1"`, "sh", path)
}

func (h Host) feed(t testing.TB, input string, argv ...string) {
	t.Helper()
	cmd := h.Command(argv...)
	cmd.Stdin = strings.NewReader(input)
	Run(t, cmd).Must(t)
}

// Stop pulls the power; the disk stays.
func (h Host) Stop(t testing.TB) { t.Helper(); h.do(t, "stop") }

// Start boots the host, old or new, and waits for sshd and Docker.
func (h Host) Start(t testing.TB) { t.Helper(); h.do(t, "start") }

// Kind is the system that a host runs. The usual one is Debian 13.
type Kind string

// The kinds. The virtual machines are emulated, and have systemd and cgroup v2.
const (
	OldHost   Kind = "old" // Debian 12: Docker 20.10, containerd 1.6, legacy iptables
	NewHost   Kind = "new" // Debian testing, with Docker's containerd image store
	VM        Kind = "vm"
	SELinuxVM Kind = "vm-selinux"
)

// StartAs boots a new host of this kind.
func (h Host) StartAs(t testing.TB, kind Kind) {
	t.Helper()
	h.lab.do(t, "start", strconv.Itoa(h.Number), string(kind))
}

// Wipe reinstalls the host: same address and SSH host key, empty disk.
func (h Host) Wipe(t testing.TB) { t.Helper(); h.do(t, "wipe") }

// Rekey gives the host a new SSH host key.
func (h Host) Rekey(t testing.TB) { t.Helper(); h.do(t, "rekey") }

// Cut unplugs the network.
func (h Host) Cut(t testing.TB) { t.Helper(); h.do(t, "cut") }

// Heal plugs the network back in.
func (h Host) Heal(t testing.TB) { t.Helper(); h.do(t, "heal") }

// Console is what the host has printed on its console.
func (h Host) Console(t testing.TB) string {
	t.Helper()
	return ReadFile(t, h.Path("console.log"))
}

// Path is where the machine keeps a file about the host, such as its "disk".
func (h Host) Path(name string) string { return filepath.Join(h.lab.Dir, strconv.Itoa(h.Number), name) }

func (h Host) do(t testing.TB, verb string) {
	t.Helper()
	h.lab.do(t, verb, strconv.Itoa(h.Number))
}

// Containers maps "node1/etcd" to that Docker container's ID, state and start time.
type Containers map[string]string

// Containers lists the Docker containers of these hosts, stopped ones included. It leaves out
// helpers, which remove themselves a moment after the run that made them.
func (l *Lab) Containers(t testing.TB, hosts ...int) Containers {
	t.Helper()
	const list = `docker ps -aq | xargs -r docker inspect -f '{{if not (index .Config.Labels "io.rke.helper")}}` +
		`{{.Name}} {{slice .Id 0 12}} {{.State.Status}} {{.State.StartedAt}}{{end}}'`
	found := Containers{}
	for _, number := range hosts {
		host, out := l.Host(number), ""
		// A self-removing container can go between the listing and the inspection.
		Eventually(t, "the containers of "+host.Name(), func() (err error) {
			out, err = host.Try("bash", "-o", "pipefail", "-c", list)
			return err
		})
		for line := range strings.Lines(out) {
			if name, identity, ok := strings.Cut(strings.TrimSpace(line), " "); ok {
				found[host.Name()+name] = identity
			}
		}
	}
	return found
}

// Changed names, in order, the containers that have since been added, removed, replaced or restarted.
func (before Containers) Changed(after Containers) []string {
	var names []string
	for name, identity := range before {
		if after[name] != identity {
			names = append(names, name)
		}
	}
	for name := range after {
		if _, existed := before[name]; !existed {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// CheckChanged fails the test unless exactly the named containers have changed; no name means none.
func (before Containers) CheckChanged(t testing.TB, after Containers, names ...string) {
	t.Helper()
	want, got := slices.Sorted(slices.Values(names)), before.Changed(after)
	if !slices.Equal(want, got) {
		t.Fatalf("changed containers are %q, want %q\n%s", got, want, cmp.Diff(before, after))
	}
}
