package services

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"rke/internal/pure/machine"
)

const comparedVersion = "v1.34.3"

const kubeadmInit = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.2}
nodeRegistration: {name: main, criSocket: 'unix://` + machine.RuntimeSocket + `'}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: ` + comparedVersion + `
networking: {podSubnet: 10.42.0.0/16, serviceSubnet: 10.43.0.0/16}
`

// kubeadmFiles has kubeadm write its static pods and the kubelet's settings, and returns a reader of them.
func kubeadmFiles(t *testing.T) func(name string, into any) {
	cache := cmp.Or(os.Getenv("LAB_CACHE"), "/var/cache/rke-lab")
	kubeadm, dir := filepath.Join(cache, "kubernetes", comparedVersion, "bin", "kubeadm"), t.TempDir()
	if _, err := os.Stat(kubeadm); err != nil || testing.Short() || os.Geteuid() != 0 {
		t.Skip("it needs root, and the kubeadm that `make lab` gets from conda-forge")
	}
	const script = `cat >init.yaml; for phase in 'control-plane all' 'etcd local' kubelet-start; do
		KUBEADM_INIT_DRYRUN_DIR=$PWD "$0" init phase $phase --config init.yaml --dry-run; done`
	cmd := exec.CommandContext(t.Context(), "unshare", "-n", "sh", "-ec", script, kubeadm)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(kubeadmInit)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return func(name string, into any) {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err := cmp.Or(err, yaml.Unmarshal(content, into)); err != nil {
			t.Fatal(err)
		}
	}
}

// setting stands for any path by one word, since the two lay their files out differently.
func setting(value any) string {
	if text := fmt.Sprint(value); !strings.HasPrefix(text, "/") {
		return text
	}
	return "a path"
}

func flagSettings(args []string) map[string]string {
	settings := map[string]string{}
	for _, arg := range args {
		if name, value, ok := strings.Cut(strings.TrimPrefix(arg, "--"), "="); ok {
			settings[name] += setting(value)
		}
	}
	return settings
}

// fieldSettings leaves out the zeros that kubeadm writes for the fields that it does not set.
func fieldSettings(block map[string]any, prefix string, into map[string]string) map[string]string {
	for name, value := range block {
		if inner, isBlock := value.(map[string]any); isBlock {
			fieldSettings(inner, prefix+name+".", into)
		} else if text := setting(value); text != "0" && text != "0s" {
			into[prefix+name] = text
		}
	}
	return into
}

func TestEachDifferenceFromKubeadmHasItsReasonInTheManual(t *testing.T) {
	read := kubeadmFiles(t)
	in := inputFor(resolved(t, `{kubernetes_version: `+comparedVersion+`, nodes: `+
		`[{address: 192.0.2.2, user: u, role: [etcd, controlplane, worker], hostname_override: main}]}`), 0)
	in.Issuer, in.SecondIssuer = "https://kubernetes.default.svc.cluster.local", "rke"
	in.Engine.Cores, in.Engine.MemoryBytes = 4, 8<<30
	in.System.Addresses = []machine.Address{address("eth0", "192.0.2.2/24")}
	manual, err := os.ReadFile("../docs/kubeadm.md")
	if err != nil {
		t.Fatal(err)
	}
	compare := func(component string, ours, theirs map[string]string) {
		_, section, _ := strings.Cut(string(manual), "## "+component+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		if len(theirs) == 0 {
			t.Errorf("kubeadm gives %s no settings", component)
		}
		names := slices.Concat(slices.Collect(maps.Keys(ours)), slices.Collect(maps.Keys(theirs)))
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			block, _, _ := strings.Cut(name, ".")
			if ours[name] != theirs[name] && !strings.Contains(section, "`"+block+"`") {
				t.Errorf("%s has %s %q, and under kubeadm %q", component, name, ours[name], theirs[name])
			}
		}
	}
	all := components(t, in)
	for _, name := range []string{machine.Etcd, machine.APIServer, machine.ControllerManager, machine.Scheduler} {
		var pod corev1.Pod
		read(name+".yaml", &pod)
		compare(name, flagSettings(all[name].Container.Args), flagSettings(pod.Spec.Containers[0].Command))
	}
	var ours, theirs map[string]any
	read("config.yaml", &theirs)
	if err := yaml.Unmarshal(all[machine.Kubelet].Files[kubeletConfigFile].Content, &ours); err != nil {
		t.Fatal(err)
	}
	compare(machine.Kubelet, fieldSettings(ours, "", flagSettings(all[machine.Kubelet].Container.Args)),
		fieldSettings(theirs, "", map[string]string{}))
}
