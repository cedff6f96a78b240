package services

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// labPrograms finds what the lab has prepared, or skips the test.
func labPrograms(t *testing.T, pattern string) []string {
	t.Helper()
	if testing.Short() {
		t.Skip("skipped by -short: it runs a real program")
	}
	pattern = filepath.Join(cmp.Or(os.Getenv("LAB_CACHE"), "/var/cache/rke-lab"), pattern)
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Skipf("skipped: the lab has prepared no %s", pattern)
	}
	return paths
}

// checkAccepts runs a command line up to --help, which makes the program parse every flag and do nothing else.
func checkAccepts(t *testing.T, program string, args []string) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, append(args, "--help")...).CombinedOutput()
	if err != nil {
		t.Errorf("%s refuses its flags: %v\n%s", program, err,
			regexp.MustCompile(`(?im)^(error|E\d|flag|invalid|unknown).*`).Find(out))
	}
}

func TestKubernetesAcceptsItsFlags(t *testing.T) {
	for _, kubelet := range labPrograms(t, "kubernetes/*/bin/kubelet") {
		bin := filepath.Dir(kubelet)
		in := everything(t)
		in.Cluster.KubernetesVersion = filepath.Base(filepath.Dir(bin))
		all := components(t, in)
		for _, name := range []string{
			machine.APIServer, machine.ControllerManager, machine.Scheduler, machine.Kubelet, machine.KubeProxy,
		} {
			checkAccepts(t, filepath.Join(bin, name), all[name].Container.Args)
		}
		gates, _ := Flag(all[machine.ControllerManager].Container, "feature-gates")
		if gate, _, ok := strings.Cut(gates, "="); ok {
			program := filepath.Join(bin, machine.ControllerManager)
			help, err := exec.CommandContext(t.Context(), program, "--help").CombinedOutput()
			if err != nil || !strings.Contains(string(help), gate) {
				t.Errorf("%s has no gate %s (%v)", bin, gate, err)
			}
		}
	}
}

func TestEtcdAcceptsItsFlags(t *testing.T) {
	for _, etcdutl := range labPrograms(t, "etcd/*/etcdutl") {
		in := everything(t)
		version, err := config.ParseVersion(filepath.Base(filepath.Dir(etcdutl)))
		if err != nil {
			continue // a build in progress
		}
		in.EtcdVersion = version
		checkAccepts(t, strings.TrimSuffix(etcdutl, "utl"),
			Founder(components(t, in)[machine.Etcd].Container, "t").Args)
		checkAccepts(t, etcdutl, EtcdRestore(in, "/a/b", "t", 1, true).Args)
	}
}

func writeTemp(t *testing.T, file machine.File) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, file.Content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestContainerdReadsItsConfig(t *testing.T) {
	program := labPrograms(t, "rootfs/usr/bin/containerd")[0]
	if err := exec.CommandContext(t.Context(), program, "--version").Run(); err != nil {
		t.Skipf("skipped: %s does not run on this system: %v", program, err)
	}
	file := writeTemp(t, components(t, everything(t))[machine.Containerd].Files[containerdFile])
	out, err := exec.CommandContext(t.Context(), program, "--config", file, "config", "dump").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, want := range []string{
		"/data/docker/rke-containerd", "/rke-shims", "restrict_oom_score_adj = true", `registry\"secret`,
	} {
		if !strings.Contains(string(out), want) {
			t.Errorf("containerd did not take in %s", want)
		}
	}
}

func TestEnvironmentStaysText(t *testing.T) {
	file := writeTemp(t, components(t, everything(t))[machine.Containerd].Files[containerdEnvFile])
	const script = `. "$0"; printf '%s\n' "$HTTPS_PROXY" "$NO_PROXY" "$NOTE"`
	out, err := exec.CommandContext(t.Context(), "sh", "-c", script, file).Output()
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "variables", string(out),
		"http://u:proxy'secret@proxy.example:3128\n.example,10.43.0.0/16,10.42.0.0/16\n$(two words)\n")
}
