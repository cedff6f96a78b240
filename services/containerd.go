package services

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"rke/internal/pure/machine"
)

//go:embed containerd.sh
var containerdSource string

var containerdScript = withoutComments(containerdSource)

const criPlugin = `plugins."io.containerd.grpc.v1.cri"`

// containerd borrows nsenter from the kubelet's image, to run the host's own program among the host's mounts.
// A pod with hostIPC inherits containerd's IPC namespace, so that must be the host's too.
func (n node) containerd() (Component, error) {
	environment, err := n.containerdEnvironment()
	if err != nil {
		return Component{}, err
	}
	files := fileSet{}
	registries := n.registryHosts()
	for name, text := range registries {
		files.private(registryFilePrefix+name+".toml", text)
	}
	bridge := n.Cluster.Network.EnableBrNetfilter
	args := append([]string{
		cmp.Or(n.System.ContainerdPath, "/usr/bin/containerd"),
		onHost(n.Prefix, files.private(containerdFile, n.containerdConfig())),
		onHost(n.Prefix, files.private(containerdEnvFile, environment)),
		n.runtimeRoot(), machine.RuntimeDir, machine.ShimCgroup,
		strconv.FormatBool(bridge == nil || *bridge),
		onHost(n.Prefix, inContainer(registryFilePrefix)),
	}, slices.Sorted(maps.Keys(registries))...)
	return Component{
		Container: machine.Container{
			Image:      n.images.Kubelet,
			Entrypoint: []string{"nsenter", "--target", "1", "--mount", "--ipc", "--"},
			Args:       shellCommand("start-containerd", containerdScript, args...),
			Privileged: true,
		},
		Files: files,
	}, nil
}

// containerdConfig is in format 2, the one that containerd 1.6 to 2.4 all read.
func (n node) containerdConfig() string {
	oomScore := 0
	if n.System.CanLowerOOMScore {
		oomScore = -999
	}
	var doc toml
	doc.table("",
		"version", 2, "root", n.runtimeRoot(), "state", machine.RuntimeDir, "oom_score", oomScore)
	doc.table("grpc", "address", machine.RuntimeSocket, "gid", n.System.DockerSocketGID)
	doc.table(`plugins."io.containerd.nri.v1.nri"`, "disable", true) // Docker's containerd has claimed that socket
	doc.table(criPlugin,
		"sandbox_image", n.images.Pause,
		"enable_unprivileged_ports", true,
		"enable_unprivileged_icmp", true,
		"enable_selinux", n.Engine.SELinux,
		"disable_apparmor", !n.Engine.AppArmor,
		"restrict_oom_score_adj", !n.System.CanLowerOOMScore)
	doc.table(criPlugin+".cni", "bin_dir", "/opt/cni/bin", "conf_dir", "/etc/cni/net.d")
	doc.table(criPlugin+".containerd.runtimes.runc", "runtime_type", "io.containerd.runc.v2")
	doc.table(criPlugin+".containerd.runtimes.runc.options",
		"ShimCgroup", "/"+machine.ShimCgroup, "SystemdCgroup", n.Engine.CgroupDriver == "systemd")
	doc.table(criPlugin+".registry", "config_path", machine.RuntimeDir+"/certs.d")
	// Only the pause image is pulled without the kubelet's logins.
	if user, password := LoginFor(n.Cluster, n.images.Pause); user != "" {
		server := tomlValue(serverOfImage(n.images.Pause))
		doc.table(criPlugin+".registry.configs."+server+".auth", "username", user, "password", password)
	}
	return doc.String()
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// containerdEnvironment is a file for the start script to read, which keeps proxy passwords out of `docker inspect`.
func (n node) containerdEnvironment() (string, error) {
	env := slices.Sorted(slices.Values(n.System.ProxyEnv))
	env = append(env, n.Cluster.Services.Containerd.ExtraEnv...)
	either := func(name string) string { return cmp.Or(envValue(env, name), envValue(env, strings.ToLower(name))) }
	if either("HTTP_PROXY") != "" || either("HTTPS_PROXY") != "" {
		// CNI plugins inherit the proxy, and some call the API server by its Service address.
		services := n.Cluster.Services
		direct := strings.TrimPrefix(strings.Join([]string{
			either("NO_PROXY"), services.KubeAPI.ServiceClusterIPRange, services.KubeController.ClusterCIDR,
		}, ","), ",")
		if either("NO_PROXY") != "*" {
			env = append(env, "NO_PROXY="+direct)
		}
	}
	var out strings.Builder
	out.WriteString("# The environment of the pods' containerd.\n")
	for _, entry := range env {
		name, value, ok := strings.Cut(entry, "=")
		if !ok || !variableName.MatchString(name) {
			return "", blame("services.containerd.extra_env",
				errors.New("each entry must be NAME=value, with only letters, digits and underscores in NAME"))
		}
		fmt.Fprintf(&out, "export %s='%s'\n", name, strings.ReplaceAll(value, "'", `'\''`))
	}
	return out.String(), nil
}

// toml writes the little of TOML that containerd's files need.
type toml struct{ strings.Builder }

// table writes a table's header, unless it is the top one, and then keys and values in turn.
func (t *toml) table(header string, pairs ...any) {
	if header != "" {
		t.WriteString("\n[" + header + "]\n")
	}
	for pair := range slices.Chunk(pairs, 2) {
		_, _ = fmt.Fprintf(t, "%s = %s\n", pair[0], tomlValue(pair[1]))
	}
}

// tomlValue spells a string, number, boolean or list of them; for these JSON is valid TOML, but for a raw DEL.
func tomlValue(value any) string {
	text, _ := json.Marshal(value) // cannot fail for such values
	return strings.ReplaceAll(string(text), "\x7f", `\u007f`)
}
