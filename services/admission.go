package services

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"rke/internal/pure/config"
)

type object = map[string]any

// withTypeMeta gives a Kubernetes object the apiVersion and kind that its author left out.
func withTypeMeta(body object, apiVersion, kind string) object {
	out := object{"apiVersion": apiVersion, "kind": kind}
	maps.Copy(out, body)
	return out
}

func (n node) addAdmission(f flags, files fileSet) error {
	settings := n.Cluster.Services.KubeAPI
	f["enable-admission-plugins"] = strings.Join(admissionPlugins(settings), ",")
	if settings.Flag("admission-control-config-file") != "" {
		return nil
	}
	text, err := admissionConfiguration(n.Cluster)
	if err != nil {
		return blame("services.kube-api.admission_configuration", err)
	}
	f["admission-control-config-file"] = files.private(admissionFile, string(text))
	return nil
}

// admissionPlugins leaves out what the user disables: the API server refuses a plugin that is on both lists.
func admissionPlugins(settings config.KubeAPI) []string {
	plugins := []string{
		"NamespaceLifecycle", "LimitRanger", "ServiceAccount", "DefaultStorageClass", "DefaultTolerationSeconds",
		"MutatingAdmissionWebhook", "ValidatingAdmissionWebhook", "ResourceQuota", "NodeRestriction", "Priority",
		"TaintNodesByCondition", "PersistentVolumeClaimResize",
	}
	if settings.AlwaysPullImages {
		plugins = append(plugins, "AlwaysPullImages")
	}
	if settings.EventRateLimit.Enabled {
		plugins = append(plugins, "EventRateLimit")
	}
	disabled := strings.Split(strings.Join(settings.FlagValues("disable-admission-plugins"), ","), ",")
	return slices.DeleteFunc(plugins, func(plugin string) bool { return slices.Contains(disabled, plugin) })
}

// admissionConfiguration is the user's, with an entry added for each of our two plugins that it lacks.
func admissionConfiguration(c *config.Cluster) ([]byte, error) {
	settings := c.Services.KubeAPI
	file := withTypeMeta(settings.AdmissionConfiguration, "apiserver.config.k8s.io/v1", "AdmissionConfiguration")
	plugins, isList := file["plugins"].([]any)
	if !isList && file["plugins"] != nil {
		return nil, errors.New("plugins must be a list")
	}
	for _, ours := range []object{
		{"name": "EventRateLimit", "configuration": eventRateLimit(settings.EventRateLimit)},
		{"name": "PodSecurity", "configuration": podSecurity(c)},
	} {
		if !slices.ContainsFunc(plugins, func(entry any) bool {
			plugin, _ := entry.(object)
			return plugin["name"] == ours["name"]
		}) {
			plugins = append(slices.Clip(plugins), ours)
		}
	}
	file["plugins"] = plugins
	return yaml.Marshal(file)
}

func eventRateLimit(settings config.EventRateLimit) object {
	limits := settings.Configuration
	if len(limits) == 0 {
		limits = object{"limits": []object{{"type": "Server", "qps": 5000, "burst": 20000}}}
	}
	return withTypeMeta(limits, "eventratelimit.admission.k8s.io/v1alpha1", "Configuration")
}

func podSecurity(c *config.Cluster) object {
	body := object{"defaults": object{"enforce": config.PodSecurityPrivileged, "enforce-version": "latest"}}
	level := cmp.Or(c.Services.KubeAPI.PodSecurityConfiguration, config.PodSecurityPrivileged)
	if level != config.PodSecurityPrivileged {
		defaults := object{}
		for _, mode := range []string{"enforce", "audit", "warn"} {
			defaults[mode], defaults[mode+"-version"] = level, "latest"
		}
		// The add-ons in these need the host's network or ports.
		exempt := []string{"kube-system", "ingress-nginx"}
		body = object{"defaults": defaults, "exemptions": object{"namespaces": exempt}}
	}
	return withTypeMeta(body, "pod-security.admission.config.k8s.io/v1", "PodSecurityConfiguration")
}
