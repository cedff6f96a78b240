//go:build soak

package soak

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"rke/internal/pure/machine"
	"rke/test/harness"
)

// save runs where the public names lead to the lab's registry, which takes a proxy's requests as its own.
func save(t *testing.T, c *harness.Cluster, file string, flags ...string) harness.Result {
	command := c.Command(append([]string{"images", "save", "--plain-http", "--file", file}, flags...)...)
	command.Args = slices.Insert(command.Args, slices.Index(command.Args, harness.Binary()),
		"env", "HTTP_PROXY=http://"+harness.Workstation+":5000", "NO_PROXY="+harness.Workstation)
	return harness.Run(t, command)
}

func TestAirGap(t *testing.T) {
	t.Parallel()
	lab := labOf(t, "", harness.NewHost, harness.OldHost)
	served := t.TempDir()
	var offline atomic.Bool
	server := "http://" + lab.Serve(t, 8090, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if offline.Load() {
			http.Error(w, "this is an air gap", http.StatusBadGateway)
			return
		}
		http.FileServer(http.Dir(served)).ServeHTTP(w, r)
	}))
	const siteImage = "quay.io/shop/alpine:3.24.1"
	settings := func(greeting string) string {
		return harness.PlainFlannel + fmt.Sprintf("charts: [{name: site, chart: site, repo: %q, version: 1.0.0, "+
			"values: {image: %q, greeting: %s}}]\n", server, siteImage, greeting)
	}
	manifests := fmt.Sprintf("addons_include: [%s/note.json]\n", server)
	file := harness.Config{
		Nodes:   append(harness.Nodes("controlplane, etcd", 1), harness.Nodes(harness.Worker, 2, 3)...),
		Version: "v1.33.4", Extra: settings("a") + manifests,
	}
	c := lab.Cluster(t, file)
	// No pod uses these. The upgrade's archive has another version of the second.
	const unused = "quay.io/spare/nginx:1"
	const replaced, replacement = "quay.io/spare/etcd:v3.5.33", "quay.io/spare/etcd:v3.6.14"
	lab.Publish(t, siteImage, unused, replaced, replacement)
	c.Helm(t, "package", writeChart(t, c, "site", "1.0.0", siteChart), "-d", served)
	c.Helm(t, "repo", "index", served)
	harness.NoError(t, os.WriteFile(served+"/note.json",
		[]byte(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "note"}}`), 0o644))

	save(t, c, "first.tar", "--arch", "amd64,arm64").MustFail(t, "is not built for arm64")
	first := save(t, c, "first.tar", "--image", unused, "--image", replaced).Must(t)
	upgraded := file
	upgraded.Version = "v1.34.3"
	c.Configure(t, upgraded)
	save(t, c, "upgrade.tar", "--from", file.Version, "--image", replacement).Must(t)
	info, err := os.Stat(c.Path("first.tar"))
	harness.NoError(t, err)
	t.Logf("saved %d MiB in %s, with %d MiB of memory", info.Size()>>20, first.Took, first.PeakMemory>>20)
	c.WriteConfig(t, file)
	lab.Offline(t)
	offline.Store(true)

	harness.PlayScenes(t,
		harness.Scene{Name: "a first up", Play: func(t *testing.T) {
			up := c.UpAsPlanned(t, "--images", "first.tar")
			t.Logf("up took %s, with %d MiB of memory", up.Took, up.PeakMemory>>20)
			c.CheckPodNetwork(t, 2, 3)
			c.Kubectl(t, "-n", "kube-system", "get", "configmap/note")
			c.RKE(t, "plan", "--images", "first.tar", "--detailed-exitcode")
			if images := podImages(t, lab.Host(1)); strings.Contains(images, "coredns") ||
				strings.Contains(images, "shop") {
				t.Errorf("a host that is no worker got:\n%s", images)
			}
		}},
		harness.Scene{Name: "a wiped node", Play: func(t *testing.T) {
			lab.Host(2).Wipe(t)
			log := c.Up(t, "--images", "first.tar").Output
			if regexp.MustCompile(`Send .* to node[13]`).MatchString(log) {
				t.Errorf("other hosts got images again:\n%s", log)
			}
			c.CheckPodNetwork(t, 3, 2)
		}},
		harness.Scene{Name: "an upgrade, with a kubelet that collects every image it may", Play: func(t *testing.T) {
			upgraded.Extra += "services: {kubelet: {config: {imageMinimumGCAge: 1s, " +
				"imageGCHighThresholdPercent: 1, imageGCLowThresholdPercent: 0}}}\n"
			c.WriteConfig(t, upgraded)
			c.Try(t, "up", "--images", "first.tar").MustFail(t, "first.tar does not have it", "Nothing was changed")
			c.UpAsPlanned(t, "--images", "upgrade.tar")
			c.CheckVersions(t, upgraded.Version, "3.6")
			c.CheckPodNetwork(t, 2, 3)
			harness.Within(t, 6*time.Minute, "the kubelet's collection", func() error {
				if strings.Contains(podImages(t, lab.Host(2)), replaced) {
					return errors.New(replaced + " is still there")
				}
				return nil
			})
			if images := podImages(t, lab.Host(2)); !strings.Contains(images, unused) || !strings.Contains(images,
				replacement) {
				t.Errorf("the kubelet has collected a pinned image, and left:\n%s", images)
			}
			t.Logf("node3 has:\n%s", podImages(t, lab.Host(3)))
			c.RKE(t, "plan", "--images", "upgrade.tar", "--detailed-exitcode")
		}},
		harness.Scene{Name: "a registry filled from the archive", Play: func(t *testing.T) {
			registry := lab.StartEmptyRegistry(t)
			upgraded.Extra = registry.YAML() + strings.Replace(settings("b"), "quay.io", registry.URL, 1)
			c.WriteConfig(t, upgraded)
			pushed := c.RKE(t, "images", "push", "--file", "upgrade.tar").Says(t, "Pushed "+registry.URL+"/pause")
			t.Logf("push took %s, with %d MiB of memory", pushed.Took, pushed.PeakMemory>>20)
			c.RKE(t, "images", "push", "--file", "upgrade.tar").Says(t, "Found "+registry.URL+"/pause")
			c.Up(t).Says(t, "Upgrade chart default/site")
			if image := lab.Host(2).Inspect(t, "kubelet", "{{.Config.Image}}"); !strings.HasPrefix(image,
				registry.URL) {
				t.Errorf("the kubelet runs %s", image)
			}
		}},
	)
}

func podImages(t *testing.T, h harness.Host) string {
	return h.Run(t, "ctr", "--address", machine.RuntimeSocket, "--namespace", "k8s.io", "images", "ls", "-q")
}
