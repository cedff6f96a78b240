package services

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"sigs.k8s.io/yaml"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// anonymousBlockSince is the first minor whose authentication-config can have an anonymous block.
const anonymousBlockSince = 31

// AuthenticationFile is the host's path of the API server's authentication-config, or "" if no bind leads to one.
func AuthenticationFile(c *config.Cluster, prefix string, engine machine.Engine) string {
	api := c.Services.KubeAPI
	file := api.Flag("authentication-config")
	if file == "" {
		return ""
	}
	file = path.Join("/", file)
	var source, target string
	for _, bind := range mergeBinds([]string{configBind(prefix), auditBind(prefix)}, api.ExtraBinds) {
		if from, to := splitBind(bind); isWithin(file, to) && len(to) > len(target) {
			source, target = from, to
		}
	}
	if source == "" {
		return ""
	}
	if !path.IsAbs(source) { // a named volume
		source = path.Join("/", engine.RootDir, "volumes", source, "_data")
	}
	return path.Join(source, strings.TrimPrefix(file, target))
}

// fileRulesAnonymous reports whether the API server would refuse --anonymous-auth beside its authentication-config.
// With neither the flag nor the block, it lets anonymous requests in.
func (n node) fileRulesAnonymous() bool {
	content := []byte(n.Authentication)
	flag := n.Cluster.Services.KubeAPI.Flag("authentication-config")
	at := cmp.Or(AuthenticationFile(n.Cluster, n.Prefix, n.Engine), flag)
	if kept, ok := n.userFiles()[at]; ok {
		content = kept.Content
	}
	var file map[string]any
	return n.version.Minor >= anonymousBlockSince && yaml.Unmarshal(content, &file) == nil && file["anonymous"] != nil
}

const openHealthConfig = `apiVersion: apiserver.config.k8s.io/%s
kind: AuthenticationConfiguration
anonymous:
  enabled: true
  conditions: [{path: /healthz}, {path: /livez}, {path: /readyz}]
`

func (n node) openHealthChecks(f flags, files fileSet) {
	version := "v1"
	if n.version.Minor < 34 {
		version = "v1beta1"
	}
	delete(f, "anonymous-auth")
	f["authentication-config"] = files.private(openHealthFile, fmt.Sprintf(openHealthConfig, version))
}

// OwnTokenKeys names a flag by which cluster.yml chooses the keys of service-account tokens itself, or returns "".
func OwnTokenKeys(c *config.Cluster) string {
	api := c.Services.KubeAPI
	if _, replaced := api.ExtraArgs["service-account-key-file"]; replaced {
		return "service-account-key-file"
	}
	for _, flag := range []string{
		"service-account-signing-endpoint", "service-account-signing-key-file", "service-account-private-key-file",
	} {
		value := cmp.Or(api.Flag(flag), c.Services.KubeController.Flag(flag))
		if value != "" && value != inContainer(tokenKeyFile) {
			return flag
		}
	}
	return ""
}
