//go:build linux

// Package harness lets tests drive the built rke on the lab's hosts. It needs root and a prepared
// lab cache; docs/testing.md has an example. A function that takes a testing.TB fails that test
// when it cannot do its job, so subtests can share one lab. Those named Try return the error.
package harness

import (
	"cmp"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Workstation is the address in the lab where rke, the registries and the S3 server run.
const Workstation = "10.77.0.1"

const labsDir = "/var/lib/rke-lab"

// Lab is a set of hosts on a sealed network of their own.
type Lab struct {
	Name string
	Dir  string // keys, disks and logs
}

// NewLab boots hosts 1 to count and removes them when the test ends.
// With LAB_KEEP set, the lab of a failed test stays up.
func NewLab(t testing.TB, count int) *Lab {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("the lab needs root")
	}
	takeLane(t)
	removeOrphans(t)
	lab := labNamed("test" + strings.ToLower(rand.Text()[:8]))
	t.Cleanup(func() { lab.end(t) })
	lab.do(t, "up", strconv.Itoa(count))
	writeFile(t, lab.ownerFile(), strconv.Itoa(os.Getpid()))
	return lab
}

func labNamed(name string) *Lab { return &Lab{Name: name, Dir: filepath.Join(labsDir, name)} }

func (l *Lab) ownerFile() string { return filepath.Join(l.Dir, "owner") }

func (l *Lab) end(t testing.TB) {
	if t.Failed() && os.Getenv("LAB_KEEP") != "" {
		NoError(t, os.RemoveAll(l.ownerFile()))
		t.Logf("the lab stays up; end it with: LAB=%s %s down", l.Name, Script("lab"))
		return
	}
	l.do(t, "down")
}

// removeOrphans ends the labs of test processes that were killed or timed out.
func removeOrphans(t testing.TB) {
	t.Helper()
	owners, err := filepath.Glob(labNamed("*").ownerFile())
	NoError(t, err)
	for _, file := range owners {
		pid, err := os.ReadFile(file)
		if err != nil {
			continue // it has just gone down
		}
		if _, err := os.Stat("/proc/" + string(pid)); os.IsNotExist(err) && os.Remove(file) == nil {
			labNamed(filepath.Base(filepath.Dir(file))).do(t, "down")
		}
	}
}

// SSHKey is the path of the private key that user rke accepts on every host.
func (l *Lab) SSHKey() string { return filepath.Join(l.Dir, "id_ed25519") }

// Publish puts the images in the lab's registry.
func (l *Lab) Publish(t testing.TB, images ...string) {
	t.Helper()
	cmd := l.script("lab", "publish")
	cmd.Stdin = strings.NewReader(strings.Join(images, "\n"))
	result := Run(t, cmd).Must(t)
	if result.Stderr != "" {
		t.Log(strings.TrimSpace(result.Stderr))
	}
}

// Offline stops the registry that answers to the public names.
func (l *Lab) Offline(t testing.TB) { t.Helper(); l.do(t, "offline") }

// ByHand builds the floor's cluster on hosts 1 to 3; the result holds the times that it printed.
// An empty version means the default.
func (l *Lab) ByHand(t testing.TB, version string) (Kube, Result) {
	t.Helper()
	cmd := l.script("by-hand")
	cmd.Env = append(cmd.Env, "VERSION="+version)
	return l.Kube(filepath.Join(l.Dir, "by-hand", "admin")), Run(t, cmd).Must(t)
}

// Command is a program to run on the workstation, with a bare environment.
// The process that it starts becomes the program, so signals and resource usage are the program's.
func (l *Lab) Command(program string, args ...string) *exec.Cmd {
	cmd := l.script("lab", append([]string{"run", program}, args...)...)
	cmd.Env = []string{"LAB=" + l.Name, "PATH=" + os.Getenv("PATH"), "HOME=" + l.Dir}
	return cmd
}

func (l *Lab) script(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(Script(name), args...)
	cmd.Env = append(os.Environ(), "LAB="+l.Name)
	return cmd
}

func (l *Lab) do(t testing.TB, args ...string) {
	t.Helper()
	Run(t, l.script("lab", args...)).Must(t)
}

// Root is the top of the checkout that the test runs in.
func Root() string {
	dir, err := os.Getwd()
	for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	panic("the lab's tests must run inside the checkout")
}

// Script is the path of one of the lab's scripts.
func Script(name string) string { return filepath.Join(Root(), "test", "lab", name) }

// Tool is the path of a program in the lab's cache, such as kubectl or helm.
func Tool(name string) string { return Prepared("bin/" + name) }

// Prepared is a path in the lab's cache.
func Prepared(path string) string {
	return filepath.Join(cmp.Or(os.Getenv("LAB_CACHE"), "/var/cache/rke-lab"), path)
}

// Binary is the rke under test: bin/rke, or what the variable RKE names.
func Binary() string {
	path := cmp.Or(os.Getenv("RKE"), filepath.Join("bin", "rke"))
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(Root(), path)
}

// ReadFile returns a file of the machine's.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	NoError(t, err)
	return string(content)
}

func writeFile(t testing.TB, path, content string) {
	t.Helper()
	NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	NoError(t, os.WriteFile(path, []byte(content), 0o600))
}

// NoError ends the test if there is an error.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Kubeadm makes a cluster of hosts 1 to 3 with kubeadm, or with "upgrade" upgrades that.
func (l *Lab) Kubeadm(t testing.TB, version string, args ...string) (Kube, Result) {
	t.Helper()
	cmd := l.script("kubeadm", args...)
	cmd.Env = append(cmd.Env, "VERSION="+version)
	return l.Kube(filepath.Join(l.Dir, "kubeadm", "admin")), Run(t, cmd).Must(t)
}
