//go:build soak

package soak

import (
	"errors"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"rke/internal/pure/config"
	"rke/templates"
	"rke/test/harness"
)

// emulated is how long anything may take on a virtual machine.
const emulated = 15 * time.Minute

// lifeCycle has a cluster whose first three hosts hold etcd.
type lifeCycle struct {
	*harness.Cluster
	// far is the host whose pod is fetched from host 1.
	far   int
	flags []string
	// extra, if set, is played once the cluster is up.
	extra []harness.Scene
}

func (l lifeCycle) checkTraffic(t *testing.T) {
	pair := l.StartPodPair(t, harness.Busybox, 1, l.far)
	harness.Within(t, emulated, "a pod to reach another host's", pair.Fetch)
	l.Kubectl(t, "-n", pair.Namespace, "delete", "pods,services", "--all")
}

func (l lifeCycle) play(t *testing.T) {
	up := harness.Scene{Name: "up and traffic", Play: func(t *testing.T) {
		l.Up(t, l.flags...)
		l.checkTraffic(t)
		l.RKE(t, "plan", "--detailed-exitcode")
	}}
	harness.PlayScenes(t, append(append([]harness.Scene{up}, l.extra...),
		harness.Scene{Name: "wipe and repair", Play: func(t *testing.T) {
			writer := l.StartWriter(t, 1, 2, 3)
			l.Lab.Host(1).Wipe(t)
			l.Up(t, l.flags...)
			writer.Check(t)
			l.checkTraffic(t)
		}},
		harness.Scene{Name: "snapshot and restore", Play: func(t *testing.T) {
			l.Kubectl(t, "create", "configmap", "early")
			l.RKE(t, "etcd", "snapshot-save", "--name", "kept")
			l.Kubectl(t, "delete", "configmap", "early")
			l.RKE(t, append([]string{"etcd", "snapshot-restore", "--name", "kept"}, l.flags...)...)
			l.Kubectl(t, "get", "configmap", "early")
			l.checkTraffic(t)
		}},
		harness.Scene{Name: "remove", Play: func(t *testing.T) {
			l.RKE(t, "remove", "--force")
			for _, host := range l.Hosts("") {
				l.Lab.Host(host).CheckRemoved(t)
			}
		}},
	)...)
}

func labOf(t *testing.T, kinds ...harness.Kind) *harness.Lab {
	lab := harness.NewLab(t, 0)
	for i, kind := range kinds {
		lab.Host(i+1).StartAs(t, kind)
	}
	return lab
}

// stack checks that a host is what the test takes it for, by what Docker, iptables and the kubelet say.
func stack(c *harness.Cluster, host int, texts ...string) harness.Scene {
	return harness.Scene{Name: "the stack", Play: func(t *testing.T) {
		const ask = `docker info -f '{{.ServerVersion}} {{.DriverStatus}}'
			iptables -V; iptables -t nat -S KUBE-SERVICES`
		got := c.Lab.Host(host).Shell(t, ask) + c.Field(t, "", "node/"+c.Lab.Host(host).Name(), "{.status.nodeInfo}")
		for _, text := range append(texts, "-A KUBE-SERVICES") {
			if !strings.Contains(got, text) {
				t.Errorf("%q is not in %s", text, got)
			}
		}
	}}
}

func TestOldHosts(t *testing.T) {
	t.Parallel()
	c := labOf(t, harness.OldHost, harness.OldHost, harness.OldHost).Cluster(t, harness.AllRolesOn("", 1, 2, 3))
	check := stack(c, 2, "20.10.", "(legacy)", "containerd://1.6")
	lifeCycle{Cluster: c, far: 2, extra: []harness.Scene{check, servesIngress(c)}}.play(t)
}

func TestNewHosts(t *testing.T) {
	t.Parallel()
	c := labOf(t, harness.NewHost, harness.NewHost, harness.NewHost).Cluster(t, harness.AllRolesOn("", 1, 2, 3))
	check := stack(c, 2, "io.containerd.snapshotter", "(nf_tables)", "containerd://2.")
	lifeCycle{Cluster: c, far: 2, extra: []harness.Scene{check, servesIngress(c)}}.play(t)
}

// offTheEmulator keeps the add-ons that need no particular host away from the slow one.
const offTheEmulator = harness.PlainFlannel +
	"dns: {linear_autoscaler_params: {min: 1, max: 1}, node_selector: {kubernetes.io/hostname: node2}}\n"

func TestMixedHosts(t *testing.T) {
	t.Parallel()
	lab := labOf(t, harness.OldHost, harness.NewHost, "", harness.VM)
	vm := lab.Host(4)
	c := lab.Cluster(t, harness.Config{
		Nodes: append(harness.Nodes(harness.AllRoles, 1, 2, 3), harness.Nodes(harness.Worker, 4)...),
		Extra: offTheEmulator,
	})
	describeOnFailure(t, vm)
	vm.Shell(t, `firewall-offline-cmd -q --add-port=10250/tcp --add-port=8472/udp; systemctl -q enable --now firewalld`)
	refusal := c.Try(t, "up").MustFail(t, "node4", "firewall rejects pods", "Nothing was changed")
	vm.Shell(t, regexp.MustCompile("firewall-cmd [^`]+").FindString(refusal.Output))

	l := lifeCycle{Cluster: c, far: 4, flags: []string{"--wait-timeout", emulated.String()}}
	l.extra = []harness.Scene{{Name: "traffic outlasts a reload of the firewall", Play: func(t *testing.T) {
		// On the emulator, the reload may outlast D-Bus's patience.
		_, err := vm.Try("firewall-cmd", "--reload")
		if err != nil && !strings.Contains(err.Error(), "receive a reply") {
			t.Fatal(err)
		}
		harness.Within(t, emulated, "the reload to end", func() error {
			_, err := vm.Try("firewall-cmd", "--state")
			return err
		})
		l.checkTraffic(t)
	}}}
	l.play(t)
}

func TestOldestKubernetes(t *testing.T) {
	t.Parallel()
	file := harness.AllRolesOn(harness.NoExtras, 1, 2, 3)
	file.Version = config.SupportedVersions()[0].String()
	c := harness.NewLab(t, 3).Cluster(t, file)
	lifeCycle{Cluster: c, far: 2, extra: []harness.Scene{stack(c, 2, `"kubeletVersion":"`+file.Version)}}.play(t)
}

func TestPublicImages(t *testing.T) {
	if os.Getenv("IMAGES") != "public" {
		t.Skip("it needs the internet, and IMAGES=public")
	}
	for name, settings := range map[string]string{
		"defaults": "",
		"canal and ingress-nginx": "network: {plugin: canal, manifest: network.yaml}\n" +
			"ingress: {provider: nginx, manifest: ingress.yaml}\n",
	} {
		t.Run(name, func(t *testing.T) {
			c := harness.NewLab(t, 3).Workspace(t)
			c.WriteConfig(t, harness.AllRolesOn(settings, 1, 2, 3))
			downloadManifests(t, c)
			c.PublishImages(t)
			lifeCycle{Cluster: c, far: 2, extra: []harness.Scene{servesIngress(c)}}.play(t)
		})
	}
}

// downloadManifests does what rke cannot from inside the lab.
func downloadManifests(t *testing.T, c *harness.Cluster) {
	file, _ := config.Parse([]byte(c.ReadFile(t, "cluster.yml")))
	resolved, err := file.Resolve(config.Pinned{})
	harness.NoError(t, err)
	for _, pin := range templates.Pins(resolved, templates.Facts{}) {
		response, err := http.Get(pin.URL)
		harness.NoError(t, err)
		content, err := io.ReadAll(response.Body)
		harness.NoError(t, errors.Join(err, response.Body.Close()))
		c.WriteFile(t, pin.File, string(content))
	}
}

func servesIngress(c *harness.Cluster) harness.Scene {
	return harness.Scene{Name: "an Ingress serves", Play: func(t *testing.T) { checkIngress(t, c) }}
}

func checkIngress(t *testing.T, c *harness.Cluster) {
	pair := c.StartPodPair(t, harness.Busybox, 1, 2)
	c.AwaitKubectl(t, "created", "-n", pair.Namespace, "create", "ingress", "web", "--rule=web.test/*=web:80")
	harness.Eventually(t, "the Ingress to answer", func() error {
		page, err := c.Lab.Host(1).Try("curl", "-fsS", "-m5", "-HHost: web.test", c.Lab.Host(3).Address())
		if err == nil && page != pair.Greeting {
			return errors.New("it answers " + page)
		}
		return err
	})
	c.Kubectl(t, "delete", "namespace", pair.Namespace)
}
