package docker

import (
	"bufio"
	"bytes"
	"errors"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"rke/docker/dockertest"
	"rke/internal/pure/machine"
)

func TestSurveyAnswerIsReadWholeOrNotAtAll(t *testing.T) {
	where := machine.Survey{WALDirs: []string{"/empty", "/wal"}}
	want := machine.Disk{
		System: machine.System{
			MachineID: "m", BootID: "b", Systemd: true, SystemdResolved: true, LegacyIptables: true, OrphanPods: true,
			CanLowerOOMScore: true, CanSizeConntrack: true, DockerSocketGID: 9,
			ContainerdPath: "/bin/containerd", FreeBytes: 7, NoExecMount: "/var",
			Store: machine.Space{Free: 3, Size: 5}, StoreWithDocker: true,
			ProxyEnv: []string{"HTTP_PROXY=http://u:p@proxy"}, RegistryCerts: []string{"/c"},
			Addresses:      []machine.Address{{Interface: "eth0", Prefix: netip.MustParsePrefix("192.0.2.1/24")}},
			Listening:      []machine.Port{{Number: 22}, {Number: 8472, UDP: true}},
			MissingModules: []string{"vxlan"}, MissingControllers: []string{"pids"},
		},
		Usage: machine.Usage{
			Memory: machine.Space{Free: 1, Size: 2}, PodsMemory: 3, KubeletDisk: machine.Space{Free: 4, Size: 5},
			KubeletInodes: machine.Space{Free: 6, Size: 7}, StoreInodes: machine.Space{Free: 8, Size: 9},
		},
		Files:    map[string]machine.File{"ssl/a": {Content: []byte("\nend\n"), Mode: 0o640, UID: 1, GID: 2}},
		WALs:     map[string]machine.WAL{"/wal": {ClusterID: 1 << 63, MemberID: 2}},
		LogLinks: []string{"etcd_1.log"},
	}
	var answer bytes.Buffer
	if err := dockertest.EncodeSurvey(&answer, where.WALDirs, want); err != nil {
		t.Fatal(err)
	}
	for length := range answer.Len() + 1 {
		s, reader, _ := surveyScript(where)
		err := s.readOutput(bufio.NewReader(bytes.NewReader(answer.Bytes()[:length])))
		if whole := length == answer.Len(); whole != (err == nil) {
			t.Fatalf("%d of %d bytes gave %v", length, answer.Len(), err)
		} else if whole {
			if diff := cmp.Diff(want, reader.result(), cmpopts.EquateComparable(netip.Prefix{})); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(where.WALDirs, dockertest.SurveyWALDirs(s.shellArgs(hostMount))); diff != "" {
				t.Errorf("directories in the command (-want +got):\n%s", diff)
			}
		}
	}
}

func TestSurveyScript(t *testing.T) {
	if _, err := exec.LookPath("ip"); err != nil || myUID != 0 {
		t.Skip("the survey needs root and the ip program")
	}
	h := newHost(t, map[string]string{
		"opt/etc/kubernetes/ssl/ca.pem":           "ca",
		"opt/etc/kubernetes/ssl/linked.pem":       "-> /elsewhere",
		"opt/etc/kubernetes/huge":                 strings.Repeat("x", 2<<20),
		"opt/etc/kubernetes/rke/cluster.rkestate": strings.Repeat("x", 2<<20),
		"elsewhere":                        "linked",
		"var/lib/etcd":                     "-> /data",
		"data/member/wal/0.wal":            "damaged",
		"etc/resolv.conf":                  "nameserver 127.0.0.53\n",
		"run/systemd/resolve/resolv.conf":  "",
		"usr/sbin/iptables":                "-> /etc/alternatives/iptables",
		"etc/alternatives/iptables":        "-> /usr/sbin/xtables-legacy-multi",
		"usr/sbin/xtables-legacy-multi":    "",
		"sys/fs/cgroup/cgroup.controllers": "cpuset cpu io pids\n",
		"var/lib/rancher/rke/log/live.log": "-> /elsewhere",
		"var/lib/rancher/rke/log/dead.log": "-> /nowhere",
		"var/lib/rke/bin/rke-v2.0.0":       "program",
		"var/lib/rke/bin/.rke-tmp.1":       "half a program",
		"etc/docker/daemon.json":           `{"proxies": {"http-proxy": "a", "https-proxy": "b", "no-proxy": "c"}}`,
	})
	h.must(exec.CommandContext(t.Context(), "chmod", "+x", h.root+"/usr/sbin/xtables-legacy-multi").Run())
	where := machine.Survey{Prefix: "/opt", WALDirs: []string{"/absent", "/var/lib/etcd/member/wal"}}
	where.AuthenticationFile = "/opt/etc/kubernetes/ssl/linked.pem"
	s, reader, err := surveyScript(where)
	h.must(err)
	h.must(h.run(s))
	disk, sizes := reader.result(), map[string]int{}
	for name, file := range disk.Files {
		sizes[name] = len(file.Content)
	}
	system := disk.System
	got := []any{
		disk.Authentication, sizes, disk.WALs, disk.LogLinks,
		system.SystemdResolved, system.LegacyIptables, system.MissingControllers, system.ProxyEnv,
	}
	want := []any{
		"linked",
		map[string]int{"ssl/ca.pem": 2, "ssl/linked.pem": 6, "rke/cluster.rkestate": 2 << 20},
		map[string]machine.WAL{"/var/lib/etcd/member/wal": {}},
		[]string{"live.log"}, true, true, []string{"memory"}, []string{"HTTP_PROXY=a", "HTTPS_PROXY=b", "NO_PROXY=c"},
	}
	if diff := cmp.Diff(append(want, []string{"rke-v2.0.0"}), append(got, disk.Agents)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSurveyFindsTheStoresDisk(t *testing.T) {
	if exec.CommandContext(t.Context(), "unshare", "-m", "ip", "link").Run() != nil {
		t.Skip("this needs root, a mount namespace and the ip program")
	}
	const withDocker, database, diskSize = "/var/lib/docker/rke-containerd", "/io.containerd.metadata.v1.bolt", 1 << 20
	for name, c := range map[string]struct {
		disks, store       string
		withDocker, onDisk bool
	}{
		"one disk":            {},
		"a disk for Docker":   {disks: "docker", withDocker: true, onDisk: true},
		"a store from before": {disks: "docker", store: machine.DefaultStore},
		"a disk for each":     {disks: "docker rke", onDisk: true},
		"a store with Docker": {store: withDocker, withDocker: true},
	} {
		h := newHost(t, map[string]string{
			"var/lib/docker/a": "", "var/lib/rke/a": "", c.store + database + "/meta.db": "",
		})
		s, reader, err := surveyScript(machine.Survey{
			DockerRoot: "/var/lib/docker", RuntimeRoot: machine.DefaultStore, DockerStore: withDocker,
		})
		h.must(err)
		const mount = `for disk in $1; do mount -t tmpfs -o size=1m tmpfs "$0/var/lib/$disk"; done; shift; exec sh "$@"`
		args := append([]string{"-m", "sh", "-ec", mount, h.root, c.disks}, s.shellArgs(h.root)...)
		answer, err := exec.CommandContext(t.Context(), "unshare", args...).Output()
		h.must(err)
		h.must(s.readOutput(bufio.NewReader(bytes.NewReader(answer))))
		system := reader.result().System
		if system.StoreWithDocker != c.withDocker || (system.Store.Size == diskSize) != c.onDisk {
			t.Errorf("%s: with Docker: %t, on %+v", name, system.StoreWithDocker, system.Store)
		}
	}
}

func TestSurveyReadsUserFilesUsageAndUFW(t *testing.T) {
	if _, err := exec.LookPath("ip"); err != nil || myUID != 0 {
		t.Skip("the survey needs root and the ip program")
	}
	h := newHost(t, map[string]string{
		"srv/a $(b)": "kept", "srv/dir/inner": "", "srv/large": strings.Repeat("x", 1<<20+1),
		"sys/fs/cgroup/kubepods.slice/memory.current": "5000000000\n",
		"sys/fs/cgroup/kubepods.slice/memory.stat":    "anon 1\ninactive_file 1000000000\n",
		"etc/ufw/ufw.conf":                            "ENABLED=yes\n",
		"etc/ufw/user.rules":                          "### tuple ### allow any any 0.0.0.0/0 any 10.42.0.0/16 in\n",
	})
	s, reader, err := surveyScript(machine.Survey{
		KubeletRoot: "/var/lib/kubelet", UserFiles: []string{"/srv/a $(b)", "/srv/absent", "/srv/dir", "/srv/large"},
	})
	h.must(errors.Join(err, h.run(s)))
	disk, contents := reader.result(), map[string]string{}
	for name, file := range disk.Files {
		contents[name] = string(file.Content)
	}
	want := map[string]string{"/srv/a $(b)": "kept", "/srv/dir": "", "/srv/large": ""}
	if diff := cmp.Diff(want, contents); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if u := disk.Usage; u.PodsMemory != 4e9 || u.Memory.Free == 0 || u.KubeletDisk.Size == 0 {
		t.Errorf("the usage is %+v", u)
	}
	ufw := machine.Firewall{Name: "ufw", Names: []string{"10.42.0.0/16"}}
	if diff := cmp.Diff(ufw, disk.System.Firewall); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
