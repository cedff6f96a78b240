package services

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

const kubeletConfigFile = "rke/kubelet.yaml"

// kubeletField is where a flag's value goes in a KubeletConfiguration.
type kubeletField struct {
	path string
	read func(string) any
}

// kubeletFields has each of rke's default flags that the file can hold. A flag would beat the user's field.
var kubeletFields = map[string]kubeletField{
	"address":                      {"address", asText},
	"read-only-port":               {"readOnlyPort", asNumber},
	"anonymous-auth":               {"authentication.anonymous.enabled", asBool},
	"authentication-token-webhook": {"authentication.webhook.enabled", asBool},
	"client-ca-file":               {"authentication.x509.clientCAFile", asText},
	"authorization-mode":           {"authorization.mode", asText},
	"tls-cipher-suites":            {"tlsCipherSuites", asList},
	"tls-cert-file":                {"tlsCertFile", asText},
	"tls-private-key-file":         {"tlsPrivateKeyFile", asText},
	"container-runtime-endpoint":   {"containerRuntimeEndpoint", asText},
	"volume-plugin-dir":            {"volumePluginDir", asText},
	"cgroups-per-qos":              {"cgroupsPerQOS", asBool},
	"fail-swap-on":                 {"failSwapOn", asBool},
	"fail-cgroupv1":                {"failCgroupV1", asBool},
	"make-iptables-util-chains":    {"makeIPTablesUtilChains", asBool},
	"cluster-domain":               {"clusterDomain", asText},
	"cluster-dns":                  {"clusterDNS", asList},
	"resolv-conf":                  {"resolvConf", asText},
	"event-qps":                    {"eventRecordQPS", asNumber},
	"oom-score-adj":                {"oomScoreAdj", asNumber},
	"v":                            {"logging.verbosity", asNumber},
}

func asText(value string) any { return value }
func asBool(value string) any { return value == "true" }
func asList(value string) any { return strings.Split(value, ",") }

func asNumber(value string) any {
	number, _ := strconv.Atoi(value) // rke's own defaults are all numbers
	return number
}

// nested is a block that holds only value, at these keys.
func nested(value any, keys ...string) map[string]any {
	if len(keys) > 1 {
		value = nested(value, keys[1:]...)
	}
	return map[string]any{keys[0]: value}
}

// addKubeletConfig moves the default flags into a settings file, and returns the labels that describe it.
// Where the user names a file of their own, they stay flags.
func (n node) addKubeletConfig(f flags, files fileSet, settings config.Kubelet) (map[string]string, error) {
	if settings.Flag("config") != "" {
		return nil, nil
	}
	document := map[string]any{}
	for flag, field := range kubeletFields {
		// extra_args_array adds to a default, which it can do only on the command line.
		if value, set := f[flag]; set && settings.ExtraArgsArray[flag] == nil {
			document = config.Overlay(document, nested(field.read(value), strings.Split(field.path, ".")...))
			delete(f, flag)
		}
	}
	maps.Copy(document, n.gracefulShutdown(settings))
	document = config.Overlay(config.Overlay(document, n.defaultLimits(settings)), settings.Config)
	for limit, inForce := range n.HeldLimits {
		document = config.Overlay(document, heldSetting(limit, inForce))
	}
	config.DropNulls(document)
	content, err := yaml.Marshal(withTypeMeta(document, "kubelet.config.k8s.io/v1beta1", "KubeletConfiguration"))
	if err != nil {
		return nil, blame("services.kubelet.config", err)
	}
	f["config"] = files.private(kubeletConfigFile, string(content))
	sum := sha256.Sum256(content)
	return map[string]string{
		machine.ConfigLabel: hex.EncodeToString(sum[:16]), machine.LimitsLabel: limitsLabel(document),
	}, nil
}

// gracefulShutdown has logind wait for the pods. The kubelet refuses half of the user's settings beside half of ours.
func (n node) gracefulShutdown(settings config.Kubelet) map[string]any {
	for field := range settings.Config {
		if strings.HasPrefix(field, "shutdownGracePeriod") {
			return nil
		}
	}
	if !n.System.Systemd || gateIsOff(settings, "GracefulNodeShutdown") {
		return nil
	}
	return map[string]any{"shutdownGracePeriod": "30s", "shutdownGracePeriodCriticalPods": "10s"}
}

// gateIsOff goes by the user's settings alone, for a gate that is in beta.
func gateIsOff(settings config.Kubelet, gate string) bool {
	values := map[string]string{}
	inFile, _ := settings.Config["featureGates"].(map[string]any)
	for name, value := range inFile {
		values[name] = fmt.Sprint(value)
	}
	for item := range strings.SplitSeq(strings.Join(settings.FlagValues("feature-gates"), ","), ",") {
		name, value, _ := strings.Cut(strings.ReplaceAll(item, " ", ""), "=")
		values[name] = value
	}
	on, err := strconv.ParseBool(cmp.Or(values[gate], values["AllBeta"]))
	return err == nil && !on
}
