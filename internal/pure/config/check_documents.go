package config

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"
	kubefield "k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/apis/audit"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	auditvalidation "k8s.io/apiserver/pkg/apis/audit/validation"
	kubeconfig "k8s.io/client-go/tools/clientcmd/api/v1"
	podsecurityload "k8s.io/pod-security-admission/admission/api/load"
	podsecurityvalidation "k8s.io/pod-security-admission/admission/api/validation"
	"sigs.k8s.io/yaml"

	"rke/internal/pure/encryption"
)

// checkDocuments reads the documents that are handed to the API server, which exits at one that it cannot use.
func (r *reader) checkDocuments(root place, c *Cluster) {
	at, api := root.at("services.kube-api"), c.Services.KubeAPI
	flags := flagsOf(root.key("services"), c, "kube-api")
	policy := api.AuditLog.Configuration.Policy
	if api.audits(at) && policy != nil && flags.last("audit-policy-file").value == "" {
		r.checkAuditPolicy(at.at("audit_log.configuration.policy"), policy)
	}
	if flags.last("admission-control-config-file").value == "" {
		r.checkAdmission(at, c, flags)
	}
	if secrets := api.SecretsEncryptionConfig; secrets.Enabled && len(secrets.CustomConfig) > 0 {
		r.checkEncryption(at.at("secrets_encryption_config.custom_config"), secrets.CustomConfig)
	}
	if webhook := c.Authentication.Webhook; webhook != nil {
		r.checkKubeconfig(root.at("authentication.webhook.config_file"), webhook.ConfigFile)
	}
}

// decodeDocument reads a block as Kubernetes does: keys are case-sensitive, and unknown ones are passed over.
func (r *reader) decodeDocument(at place, block, into any) bool {
	text, err := json.Marshal(block)
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		r.fail(at, "has a value of the wrong type: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return err == nil
}

// checkTypeMeta passes a block that leaves these out, since rke adds them.
func (r *reader) checkTypeMeta(at place, block map[string]any, kind string, apiVersions ...string) {
	if given, ok := block["kind"]; ok && given != kind {
		r.fail(at.key("kind"), "must be %s", kind)
	}
	if given, ok := block["apiVersion"]; ok && !slices.Contains(apiVersions, fmt.Sprint(given)) {
		r.fail(at.key("apiVersion"), "the API server does not read this version; write %s", apiVersions[0])
	}
}

func (r *reader) failFields(at place, faults kubefield.ErrorList) {
	for _, fault := range faults {
		r.fail(at.follow(fault.Field), "%s", fault.ErrorBody())
	}
}

func (r *reader) checkAuditPolicy(at place, block map[string]any) {
	r.checkTypeMeta(at, block, "Policy", "audit.k8s.io/v1")
	var written auditv1.Policy
	var policy audit.Policy
	if !r.decodeDocument(at, block, &written) {
		return
	}
	if err := auditv1.Convert_v1_Policy_To_audit_Policy(&written, &policy, nil); err != nil {
		r.fail(at, "%v", err)
	} else if len(policy.Rules) == 0 {
		r.fail(at, "has no list of rules, and the API server refuses to start without one")
	}
	r.failFields(at, auditvalidation.ValidatePolicy(&policy))
}

func (r *reader) checkAdmission(api place, c *Cluster, flags flagUses) {
	at, settings := api.key("admission_configuration"), c.Services.KubeAPI
	r.checkTypeMeta(at, settings.AdmissionConfiguration, "AdmissionConfiguration",
		"apiserver.config.k8s.io/v1", "apiserver.k8s.io/v1alpha1")
	r.checkAdmissionKeys(at, c, "apiVersion", "kind", "plugins")
	plugins, isList := settings.AdmissionConfiguration["plugins"].([]any)
	if !isList && settings.AdmissionConfiguration["plugins"] != nil {
		r.fail(at.key("plugins"), "must be a list, whose items have a name and a configuration or a path")
	}
	listed := func(flag, plugin string) bool {
		return slices.ContainsFunc(flags.named(flag).items(), func(use flagUse) bool { return use.value == plugin })
	}
	limited := (settings.EventRateLimit.Enabled || listed("enable-admission-plugins", "EventRateLimit")) &&
		!listed("disable-admission-plugins", "EventRateLimit")
	secured := !listed("disable-admission-plugins", "PodSecurity")

	seen := map[string]bool{} // only a plugin's first item is read
	for i, item := range plugins {
		here := at.key("plugins").item(i)
		var plugin struct {
			Name          string `json:"name"`
			Path          string `json:"path"`
			Configuration any    `json:"configuration"`
		}
		if !r.decodeDocument(here, item, &plugin) {
			continue
		}
		r.checkAdmissionKeys(here, c, "name", "path", "configuration")
		hint := didYouMean(plugin.Name, []string{"PodSecurity", "EventRateLimit", "ImagePolicyWebhook"})
		switch here := here.key("configuration"); {
		case flagTable()[admissionPlugins][plugin.Name] == nil && hint != "":
			r.fail(here, "would not be enforced: there is no admission plugin called %s%s", quote(plugin.Name), hint)
		case flagTable()[admissionPlugins][plugin.Name] == nil:
			r.warn(here, "has no effect: there is no admission plugin called %s", quote(plugin.Name))
		case seen[plugin.Name] || plugin.Configuration == nil:
		case plugin.Name == "PodSecurity" && secured:
			r.checkPodSecurity(here, plugin.Configuration)
		case plugin.Name == "EventRateLimit" && limited:
			if keys, _ := plugin.Configuration.(map[string]any); keys["apiVersion"] == nil || keys["kind"] == nil {
				r.fail(here, "needs apiVersion: %s and kind: Configuration", eventRateLimitVersion)
			}
			r.checkEventRateLimit(here, plugin.Configuration)
		}
		seen[plugin.Name] = true
	}
	if limits := settings.EventRateLimit.Configuration; limited && len(limits) > 0 && !seen["EventRateLimit"] {
		r.checkEventRateLimit(api.at("event_rate_limit.configuration"), limits)
	}
}

// checkAdmissionKeys only warns unless the file names a version that decodes strictly.
func (r *reader) checkAdmissionKeys(at place, c *Cluster, known ...string) {
	if at.value == nil {
		return
	}
	for _, e := range at.value.entries {
		if !slices.Contains(known, e.key) {
			r.failIf(c.KubernetesVersion != "" && c.Version().Minor >= 32)(at.key(e.key),
				"is not one of %s, and from Kubernetes 1.32 on the API server refuses to start with it%s",
				strings.Join(known, ", "), didYouMean(e.key, known))
		}
	}
}

func (r *reader) checkPodSecurity(at place, block any) {
	text, _ := json.Marshal(block) // it was decoded from JSON
	if settings, err := podsecurityload.LoadFromData(text); err != nil {
		r.fail(at, "is not a PodSecurityConfiguration of pod-security.admission.config.k8s.io/v1: %v", err)
	} else {
		r.failFields(at, podsecurityvalidation.ValidatePodSecurityConfiguration(settings))
	}
}

const eventRateLimitVersion = "eventratelimit.admission.k8s.io/v1alpha1"

// checkEventRateLimit has the plugin's rules, which lie in a module that cannot be imported.
func (r *reader) checkEventRateLimit(at place, block any) {
	var settings struct {
		Limits []struct {
			Type  string `json:"type"`
			QPS   int32  `json:"qps"`
			Burst int32  `json:"burst"`
		} `json:"limits"`
	}
	if !r.decodeDocument(at, block, &settings) {
		return
	}
	keys, _ := block.(map[string]any)
	r.checkTypeMeta(at, keys, "Configuration", eventRateLimitVersion)
	if len(settings.Limits) == 0 {
		r.fail(at, "has no list of limits, and the API server refuses to start without one")
	}
	types := []string{"Server", "Namespace", "User", "SourceAndObject"}
	for i, limit := range settings.Limits {
		if !slices.Contains(types, limit.Type) || limit.QPS <= 0 || limit.Burst <= 0 {
			r.fail(at.key("limits").item(i), "needs qps and burst above zero, and a type of %s",
				strings.Join(types, ", "))
		}
	}
}

// checkEncryption puts a key of the right size in place of each that is still to come from a file or a variable.
func (r *reader) checkEncryption(at place, block map[string]any) {
	complete := true
	filled := rewriter{text: func(text string) string {
		if !isReference(text) {
			return text
		}
		complete = complete && strings.HasSuffix(text, ".secret")
		return base64.StdEncoding.EncodeToString(make([]byte, 32))
	}}.copyOf(reflect.ValueOf(block)).Interface().(map[string]any)
	if _, err := encryption.FromCustom(filled); err != nil && complete {
		r.fail(at, "%s", strings.TrimPrefix(err.Error(), "secrets_encryption_config.custom_config: "))
	}
}

// checkKubeconfig never quotes the text, which may hold a token.
func (r *reader) checkKubeconfig(at place, text string) {
	if text == "" || isReference(text) {
		return
	}
	var file kubeconfig.Config
	if yaml.Unmarshal([]byte(text), &file) != nil || len(file.Clusters) == 0 {
		r.fail(at, "is not a kubeconfig with a cluster; give the text itself, or {from_file: PATH}")
	}
}
