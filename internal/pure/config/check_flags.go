package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// reporter is reader.fail or reader.warn.
type reporter func(at place, format string, args ...any)

// failIf gives fail where a fault is certain, and otherwise warn.
func (r *reader) failIf(certain bool) reporter {
	if certain {
		return r.fail
	}
	return r.warn
}

// flagUse is one argument that extra_args or extra_args_array adds to a command line.
type flagUse struct {
	name, value string
	at          place
}

// flagUses are a service's arguments. Of those with one name, the last counts.
type flagUses []flagUse

func flagsOf(services place, c *Cluster, key string) flagUses {
	return usesOf(services.key(key), c.Services.byKey()[key], key)
}

// usesOf spells the names as the program reads them: Kubernetes takes _ for -, and etcd does not.
func usesOf(at place, s *Service, key string) (uses flagUses) {
	add := func(at place, name, value string) {
		if key != "etcd" {
			name = strings.ReplaceAll(name, "_", "-")
		}
		if flagForm.MatchString(name) { // any other has its error, and may hold a secret
			uses = append(uses, flagUse{name, value, at})
		}
	}
	for _, name := range sortedKeys(s.ExtraArgs) {
		add(at.key("extra_args").key(name), name, s.ExtraArgs[name])
	}
	for _, name := range sortedKeys(s.ExtraArgsArray) {
		for _, value := range s.ExtraArgsArray[name] {
			add(at.key("extra_args_array").key(name), name, value)
		}
	}
	return uses
}

// named picks the uses of some flags. A final * matches any ending.
func (uses flagUses) named(patterns ...string) (found flagUses) {
	for _, use := range uses {
		if slices.ContainsFunc(patterns, func(pattern string) bool {
			start, open := strings.CutSuffix(pattern, "*")
			return use.name == pattern || open && strings.HasPrefix(use.name, start)
		}) {
			found = append(found, use)
		}
	}
	return found
}

// last is the use of a flag that counts. Its name is empty if there is none.
func (uses flagUses) last(name string) flagUse {
	if found := uses.named(name); len(found) > 0 {
		return found[len(found)-1]
	}
	return flagUse{}
}

// items splits values that are lists with commas.
func (uses flagUses) items() (items flagUses) {
	for _, use := range uses {
		for item := range strings.SplitSeq(use.value, ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, flagUse{use.name, item, use.at})
			}
		}
	}
	return items
}

// program is the release of a component that a file asks for.
type program struct {
	key, name string // in cluster.yml, and in flags.txt
	line      string // what goes before a minor in messages
	minor     int
	// foreign is set for a build that flags.txt may not describe: the user's own image, or a patch newer than rke.
	foreign bool
	// guessed is set until it is known which version runs.
	guessed bool
}

func (c *Cluster) programs() []program {
	_, _, known := parseLoosely(c.KubernetesVersion)
	v, pins := c.Version(), c.SystemImages
	newest, supported := newestPatch(v)
	if !supported { // which has its error; the nearest minor tells what else has to change
		newest = releaseOf(v).kubernetes
	}
	kubernetes := func(key, name, pin string) program {
		foreign := pin != "" || supported && v.Patch > newest.Patch
		return program{key, name, "Kubernetes 1.", newest.Minor, foreign, !known}
	}
	programs := []program{
		kubernetes("kube-api", "kube-apiserver", pins.KubeAPIServer),
		kubernetes("kube-controller", "kube-controller-manager", pins.KubeControllerManager),
		kubernetes("scheduler", "kube-scheduler", pins.KubeScheduler),
		kubernetes("kubelet", "kubelet", pins.Kubelet),
		kubernetes("kubeproxy", "kube-proxy", pins.KubeProxy),
	}
	if etcd := c.EtcdVersion(); !c.ExternalEtcd() && slices.ContainsFunc(etcdReleases, etcd.sameMinor) {
		programs = append(programs, program{"etcd", "etcd", "etcd 3.", etcd.Minor, pins.Etcd != "", !known})
	}
	return programs
}

// checkFlags finds the flags, values, admission plugins and feature gates at which the chosen version exits.
func (r *reader) checkFlags(root place, c *Cluster) {
	for _, p := range c.programs() {
		r.checkUses(p, flagsOf(root.key("services"), c, p.key))
	}
	r.checkKubeletVersion(root, c)
}

func (r *reader) checkUses(p program, uses flagUses) {
	for _, use := range uses {
		// The value is not quoted, since it may be a secret.
		if want := r.checkName(use.at, p, p.name, use.name).expects(use.value); want != "" {
			r.failIf(!p.foreign)(use.at, "%s takes %s", use.name, want)
		}
	}
	if p.name == "kube-apiserver" {
		for _, plugin := range uses.named("enable-admission-plugins", "disable-admission-plugins").items() {
			r.checkName(plugin.at, p, admissionPlugins, plugin.value)
		}
	}
	if p.name != "etcd" {
		r.checkGates(p, uses.named("feature-gates").items())
	}
}

func (r *reader) checkGates(p program, gates flagUses) {
	for _, gate := range gates {
		name, value, _ := strings.Cut(gate.value, "=")
		name = strings.TrimSpace(strings.TrimPrefix(name, "kube:"))
		r.checkName(gate.at, p, featureGates, name)
		if (span{takes: "bool"}).expects(strings.TrimSpace(value)) != "" {
			r.fail(gate.at, "the feature gate %s needs =true or =false", printable(name))
		}
	}
}

// checkName looks a name up in one list of flags.txt.
func (r *reader) checkName(at place, p program, list, name string) span {
	names := flagTable()[list]
	found, ok := names.find(name, p.minor)
	if ok {
		return found
	}
	certain := !p.foreign && (!p.guessed || names[name] == nil)
	if listed := map[bool]*problems{true: &r.errors, false: &r.warnings}[certain]; listed.isFull() { // a hint is costly
		listed.truncated = true
		return span{}
	}
	fault, advice := "", "; "+cmp.Or(successors[name], "delete it")
	switch gone, comes := names.around(name, p.minor); {
	case gone > 0:
		fault = fmt.Sprintf("is gone since %s%d", p.line, gone)
	case comes > 0:
		fault, advice = fmt.Sprintf("comes only with %s%d", p.line, comes), "; delete it until then"
	default:
		kinds := map[string]string{admissionPlugins: "an admission plugin", featureGates: "a feature gate"}
		fault = fmt.Sprintf("is not %s of %s in any supported release", cmp.Or(kinds[list], "a flag"), p.name)
		if successors[name] == "" {
			advice = cmp.Or(didYouMean(name, names.namesIn(p.minor)), advice)
		}
	}
	if p.foreign {
		r.warn(at, "%s %s; unless your build of %s has it, that will not start", printable(name), fault, p.name)
	} else {
		r.failIf(certain)(at, "%s %s, and the component refuses to start with it%s", printable(name), fault, advice)
	}
	return span{}
}

// successors has advice for the names of old guides that need more than deleting.
var successors = map[string]string{
	"address":                               "write bind-address",
	"experimental-cluster-signing-duration": "write cluster-signing-duration",
	"service-account-api-audiences":         "write api-audiences",
	"pod-infra-container-image":             "pin system_images.pod_infra_container",
	"PodSecurityPolicy":                     "delete it, and see services.kube-api.pod_security_configuration",
	"pod-eviction-timeout": "set the API server's default-not-ready-toleration-seconds " +
		"and default-unreachable-toleration-seconds",
}
