package services

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/tools/rke1test"
	"rke/pki"
)

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestChangesRestartOnlyTheirReaders(t *testing.T) {
	for name, test := range map[string]struct {
		node int
		edit func(*Input)
		want []string
	}{
		"a taint and a role": {mainNode, func(in *Input) {
			in.Node.Role = append(in.Node.Role, config.RoleWorker)
			in.Node.Taints = []config.Taint{{Key: "k", Effect: "NoSchedule"}}
		}, nil},
		"the order of nodes": {mainNode, func(in *Input) { slices.Reverse(in.EtcdServers) }, nil},
		"another worker": {mainNode, func(in *Input) {
			worker := config.Node{Address: "192.0.2.9", Role: []string{config.RoleWorker}}
			in.Cluster.Nodes = append(in.Cluster.Nodes, worker)
		}, nil},
		"another etcd": {mainNode, func(in *Input) { in.EtcdServers = append(in.EtcdServers, "https://x:2379") },
			[]string{machine.APIServer}},
		"another API server": {workerOnly, func(in *Input) { in.APIServers = append(in.APIServers, "192.0.2.9") },
			[]string{machine.APIProxy}},
		"encryption": {mainNode, func(in *Input) { in.Encryption = "on" }, []string{machine.APIServer}},
		"unverified": {mainNode, func(in *Input) { in.UnverifiedKubelets = true }, []string{machine.APIServer}},
		"a proxy": {mainNode, func(in *Input) { in.System.ProxyEnv = []string{"HTTP_PROXY=x"} },
			[]string{machine.Containerd}},
		"the etcd CA": {mainNode, func(in *Input) { in.Keys.Etcd = nil },
			[]string{machine.Etcd, machine.Snapshots, machine.APIServer}},
	} {
		before, after := inputFor(resolved(t, threeRoles), test.node), inputFor(resolved(t, threeRoles), test.node)
		test.edit(&after)
		expect(t, name, changed(t, before, after), test.want)
	}
}

func TestDigestCoversLeavesButNotItself(t *testing.T) {
	c := components(t, inputFor(resolved(t, threeRoles), workerOnly))[machine.Kubelet]
	digest := c.Digest([]byte("a"), []byte("b"))
	if digest == c.Digest([]byte("ab"), nil) {
		t.Error("other certificates gave the same digest")
	}
	c.Container.Labels[machine.SpecLabel] = digest
	expect(t, "digest once labelled", c.Digest([]byte("a"), []byte("b")), digest)
}

func TestKeysStayWithTheirRole(t *testing.T) {
	c := resolved(t, threeRoles)
	for index, want := range map[int][]string{
		etcdOnly: nil, workerOnly: nil, mainNode: {"KUBE CA KEY\n", "TOKEN KEY\n"},
	} {
		var keys []string
		for _, component := range components(t, inputFor(c, index)) {
			for name, file := range component.Files {
				if strings.HasSuffix(string(file.Content), " KEY\n") {
					keys = append(keys, string(file.Content))
					expect(t, "mode of "+name, file.Mode, 0o600)
				}
			}
			ofOtherCA := func(l pki.Leaf) bool { return l.CA != pki.KubeCA }
			if index == workerOnly && slices.ContainsFunc(component.Leaves, ofOtherCA) {
				t.Errorf("a worker has the leaves %v", component.Leaves)
			}
		}
		slices.Sort(keys)
		expect(t, "keys on "+c.Nodes[index].Address, slices.Compact(keys), want)
	}
}

func TestNoSecretInAContainer(t *testing.T) {
	for name, component := range components(t, everything(t)) {
		if text := fmt.Sprint(component.Container); strings.Contains(text, "secret") {
			t.Errorf("%s shows a secret: %s", name, text)
		}
	}
}

// checkFiles holds that components agree on shared files, and list every file of ours that their flags name.
func checkFiles(t *testing.T, all map[string]Component) {
	t.Helper()
	shared := map[string]any{}
	for name, component := range all {
		reads := map[string]any{}
		for file, content := range component.Files {
			reads[file] = content
		}
		for _, leaf := range component.Leaves {
			reads[leaf.CertFile()] = []any{leaf, component.LeafOwner}
			reads[leaf.KeyFile()] = reads[leaf.CertFile()]
		}
		for file, content := range reads {
			if other, ok := shared[file]; ok && !reflect.DeepEqual(other, content) {
				t.Errorf("%s disagrees with another component on %s", name, file)
			}
		}
		maps.Copy(shared, reads)
		for _, arg := range component.Container.Args {
			if _, file, ok := strings.Cut(arg, "="+machine.ConfigDir+"/ssl/kube"); ok && reads["ssl/kube"+file] == nil {
				t.Errorf("%s has %s, but does not list that file", name, arg)
			}
		}
	}
}

func TestFilesAreListed(t *testing.T) { checkFiles(t, components(t, everything(t))) }

func TestCorpus(t *testing.T) { rke1test.Corpora(t, testCorpus) }

func testCorpus(t *testing.T, files []rke1test.File) {
	rendered := 0
	for _, file := range files {
		text, err := os.ReadFile(file.Path)
		if err != nil {
			t.Fatal(err)
		}
		parsed, _ := config.Parse(text)
		if parsed == nil {
			continue
		}
		parsed.KubernetesVersion = "" // most are older than any that rke runs
		c, err := parsed.Resolve(config.Pinned{})
		if err != nil {
			continue
		}
		rendered++
		t.Run(file.Name, func(t *testing.T) {
			for i := range c.Nodes {
				checkFiles(t, components(t, inputFor(c, i)))
			}
		})
	}
	if rendered < len(files)/2 {
		t.Errorf("only %d of %d files resolved", rendered, len(files))
	}
}

func TestUserFlags(t *testing.T) {
	for _, test := range []struct{ settings, component, flag, want string }{
		{"services: {scheduler: {extra_args: {v: 4}}}", machine.Scheduler, "v", "4"},
		{"authorization: {mode: none}", machine.APIServer, "authorization-mode", "AlwaysAllow"},
		{"services: {kube-api: {extra_args: {authorization-config: /a}}}", machine.APIServer, "authorization-mode", ""},
		{"services: {kube-api: {extra_args: {authentication-config: /a}}}",
			machine.APIServer, "anonymous-auth", "false"},
		{"services: {kube-api: {audit_log: {enabled: false}}}", machine.APIServer, "audit-log-path", ""},
		{"services: {kubelet: {extra_args: {tls-cert-file: /a}}}",
			machine.APIServer, "kubelet-certificate-authority", ""},
		{"services: {kubelet: {extra_args: {cgroup-driver: cgroupfs}}}", machine.Kubelet, "cgroup-driver", "systemd"},
		{"services: {etcd: {extra_args: {tls-min-version: TLS1.3}}}", machine.Etcd, "cipher-suites", ""},
		{"services: {kube-controller: {extra_args: {cluster-signing-cert-file: /etc/kubernetes/ssl/kube-ca.pem}}}",
			machine.ControllerManager, "cluster-signing-cert-file", inContainer(signerFile)},
		{"services: {kube-controller: {extra_args: {cluster-signing-kubelet-client-cert-file: /a}}}",
			machine.ControllerManager, "cluster-signing-key-file", ""},
		{"services: {kube-controller: {extra_args: {feature-gates: AllBeta=true}}}",
			machine.ControllerManager, "feature-gates",
			"AllBeta=true,ControllerManagerReleaseLeaderElectionLockOnExit=true"},
	} {
		args := components(t, inputFor(resolved(t, threeRoles+test.settings), mainNode))[test.component].Container.Args
		got, _ := Flag(machine.Container{Args: args}, test.flag)
		expect(t, test.settings, got, test.want)
	}
}

func TestDisabledAdmissionPluginIsNotEnabled(t *testing.T) {
	args := map[string]string{"disable-admission-plugins": "X,Priority"}
	plugins := admissionPlugins(config.KubeAPI{Service: config.Service{ExtraArgs: args}})
	if slices.Contains(plugins, "Priority") || !slices.Contains(plugins, "NodeRestriction") {
		t.Errorf("enabled: %v", plugins)
	}
}

func TestExternalEtcd(t *testing.T) {
	in := inputFor(resolved(t, threeRoles), mainNode)
	in.Cluster.Services.Etcd = config.Etcd{
		ExternalURLs: []string{"https://b:2379", "https://a:2379"}, Path: "/p", CACert: "CA", Cert: "C", Key: "K",
	}
	all := components(t, in)
	checkFiles(t, all)
	api := all[machine.APIServer]
	servers, _ := Flag(api.Container, "etcd-servers")
	prefix, _ := Flag(api.Container, "etcd-prefix")
	expect(t, "servers, prefix, key and local etcd",
		[]string{servers, prefix, string(api.Files[externalEtcdKeyFile].Content), all[machine.Etcd].Container.Name},
		[]string{"https://b:2379,https://a:2379", "/p", "K", ""})
}

func TestKubeletBehindNATIsCertifiedForItsOwnAddress(t *testing.T) {
	in := inputFor(resolved(t, threeRoles), workerOnly)
	in.System.Addresses = []machine.Address{
		address("lo", "127.0.0.1/8"), address("eth0", "10.0.0.3/24"), address("eth0", "10.0.0.100/32"),
		address("cni0", "10.42.0.1/24"),
	}
	kubelet := components(t, in)[machine.Kubelet]
	_, pinned := Flag(kubelet.Container, "node-ip")
	expect(t, "has node-ip", pinned, false)
	expect(t, "names", kubelet.Leaves[1].SANs, []string{"10.0.0.3", "192.0.2.3"})
}

func TestCustomLeavesAreEnough(t *testing.T) {
	c := resolved(t, threeRoles)
	supplied := map[string]pki.Pair{}
	for _, leaf := range CustomLeaves(c, true) {
		supplied[leaf.CustomName()] = pki.Pair{Cert: leaf.Name}
	}
	for i := range c.Nodes {
		in := inputFor(c, i)
		in.Keys.Supplied, in.Keys.Kube.Signer.Key = supplied, ""
		expect(t, "kubelets are verified", KubeletServingCerts(in), true)
		for name, component := range components(t, in) {
			if _, ok := component.Files[caKeyFile]; ok {
				t.Errorf("%s wants a CA key that is not there", name)
			}
			for _, leaf := range component.Leaves {
				if _, ok := supplied[leaf.CustomName()]; !ok {
					t.Errorf("%s needs %s, which generate-csr does not ask for", name, leaf.Name)
				}
			}
		}
	}
}

func TestObsolete(t *testing.T) {
	onDisk := []string{
		"ssl/kube-ca.pem", "ssl/kube-ca-key.pem", "ssl/kube-node-key.pem", "ssl/encryption.yaml",
		"ssl/kubecfg-kube-scheduler.yaml",
		"ssl/kube-etcd-192-0-2-1-key.pem", "ssl/kube-etcd-10-9-9-9-key.pem", "ssl/kube-etcd-monitoring.pem",
		"ssl/mine.pem",
		"ssl/kube-apiserver.pem", "cloud-config", machine.StateCopyFile, machine.OwnerFile,
	}
	c := resolved(t, threeRoles+
		"services: {kubelet: {extra_args: {client-ca-file: /etc/kubernetes/ssl/kube-apiserver.pem}}}")
	expect(t, "on a worker", Obsolete(inputFor(c, workerOnly), onDisk), []string{
		machine.StateCopyFile, "ssl/encryption.yaml", "ssl/kube-ca-key.pem",
		"ssl/kube-etcd-10-9-9-9-key.pem", "ssl/kube-etcd-192-0-2-1-key.pem", "ssl/kubecfg-kube-scheduler.yaml",
	})
	in := inputFor(c, mainNode)
	in.Encryption = "on"
	expect(t, "on a control plane host", Obsolete(in, onDisk),
		[]string{"ssl/kube-etcd-10-9-9-9-key.pem", "ssl/kube-etcd-192-0-2-1-key.pem"})
	in.EtcdServers = nil
	expect(t, "for a bad input", Obsolete(in, onDisk), nil)
}

func TestNodeMeta(t *testing.T) {
	n := config.Node{Address: "a", Role: []string{config.RoleEtcd}, Labels: map[string]string{"zone": "1"}}
	expect(t, "labels", NodeLabels(n), map[string]string{"zone": "1", "node-role.kubernetes.io/etcd": "true"})
	expect(t, "annotations", NodeAnnotations(n),
		map[string]string{"rke.cattle.io/external-ip": "a", "rke.cattle.io/internal-ip": "a"})
	expect(t, "taints", NodeTaints(n),
		[]config.Taint{{Key: "node-role.kubernetes.io/etcd", Value: "true", Effect: "NoExecute"}})
	n.Role = append(n.Role, config.RoleWorker)
	expect(t, "taints of a worker", NodeTaints(n), nil)
}

func TestCloudConfig(t *testing.T) {
	for want, provider := range map[string]config.CloudProvider{
		"[Global]\nsubnetid = \"s\"\n\n[ServiceOverride \"1\"]\nsigningregion = \"r\"\n\n": {
			AWS: object{
				"global":           object{"subnet-id": "s", "zone": ""},
				"service_override": object{"1": object{"signing-region": "r"}},
			},
		},
		"[Global]\npassword = \"a\\n[b]\"\n\n[LoadBalancer]\nmonitor-delay = \"6000000\"\n\n": {
			OpenStack: object{"global": object{"password": "a\n[b]"}, "load_balancer": object{"monitor-delay": 6e6}},
		},
		"{\n  \"tenantId\": \"t\"\n}\n": {Azure: object{"tenantId": "t"}},
		"harvester":                     {Harvester: object{"cloud_config": "harvester"}},
		"":                              {Name: "external"},
	} {
		got, err := cloudConfig(provider)
		if err != nil || got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	if _, err := cloudConfig(config.CloudProvider{OpenStack: object{"global": object{"a\nb": "c"}}}); err == nil {
		t.Error("a key with a line break was accepted")
	}
}

func BenchmarkComponentsOfAWorker(b *testing.B) {
	in := inputFor(resolved(b, threeRoles), workerOnly)
	b.ReportAllocs()
	for b.Loop() {
		for _, component := range components(b, in) {
			component.Digest()
		}
	}
}

func TestTheStoreGoesToDockersDiskAndNeverMovesUnasked(t *testing.T) {
	const withDocker = "/var/lib/docker/rke-containerd"
	for name, c := range map[string]struct {
		ownDisk          bool
		inUse, set, want string
	}{
		"one disk":                {want: machine.DefaultStore},
		"a disk for Docker":       {ownDisk: true, want: withDocker},
		"a store from before":     {ownDisk: true, inUse: machine.DefaultStore, want: machine.DefaultStore},
		"the disks were merged":   {inUse: withDocker, want: withDocker},
		"the file places it":      {ownDisk: true, inUse: withDocker, set: "/data/pods", want: "/data/pods"},
		"the file stops doing so": {ownDisk: true, inUse: "/data/pods", want: withDocker},
	} {
		in := inputFor(resolved(t, threeRoles), workerOnly)
		in.System.StoreWithDocker, in.StoreInUse, in.Cluster.Services.Containerd.Root = c.ownDisk, c.inUse, c.set
		if got := RuntimeRootOf(components(t, in)[machine.Containerd].Container); got != c.want {
			t.Errorf("%s: the store is %s, want %s", name, got, c.want)
		}
	}
}
