package doctor

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// Report is what the checks mean.
type Report struct {
	Healthy  bool     `json:"healthy"`
	Checks   []Check  `json:"checks"`
	Problems []string `json:"problems"`
	Warnings []string `json:"warnings"`
	// DNSHosts are the entries that dns.hosts lacks.
	DNSHosts map[string]string `json:"dnsHosts"`
}

// Diagnose explains the failed checks. A name that is not required may be unknown, unless the
// hosts know it: hostsFile has the entries of their /etc/hosts.
func Diagnose(checks []Check, required []string, hostsFile map[string]string) Report {
	r := Report{
		Checks:   append([]Check{}, checks...),
		Problems: []string{},
		Warnings: []string{},
		DNSHosts: map[string]string{},
	}
	type fault struct {
		kind         Kind
		name, detail string
	}
	var faults []fault
	where := map[fault][]string{}
	noDNS := map[string]bool{}
	for _, c := range checks {
		f, place := fault{kind: c.Kind, detail: c.Detail}, c.Node
		switch c.Kind {
		case Traffic:
			place += " to " + c.Target
		case DNS:
			noDNS[c.Node] = !c.OK
		case Name:
			f.name = c.Target
		}
		if c.OK || c.Kind == Name && noDNS[c.Node] {
			continue
		}
		if where[f] = append(where[f], place); len(where[f]) == 1 {
			faults = append(faults, f)
		}
	}
	for _, f := range faults {
		if f.kind == Name {
			r.explainName(f.name, joinSome(where[f]), slices.Contains(required, f.name), hostsFile[f.name])
		} else {
			r.Problems = append(r.Problems, explain(f.kind, joinSome(where[f]), f.detail))
		}
	}
	r.compareAnswers(hostsFile)
	r.Healthy = len(r.Problems) == 0
	return r
}

func explain(kind Kind, where, detail string) string {
	switch kind {
	case Pods:
		return fmt.Sprintf("A test pod does not run on %s: %s", where, detail)
	case Traffic:
		return fmt.Sprintf("Pods do not reach each other from %s: %s. "+
			"Check that no firewall between the hosts drops the pod network "+
			"(UDP 8472 for VXLAN); `rke preflight` tests the ports", where, detail)
	case Service:
		return fmt.Sprintf("Pods on %s do not reach a Service: %s. "+
			"If pods reach each other, look at `docker logs kube-proxy` there", where, detail)
	case API:
		return fmt.Sprintf("Pods on %s do not reach the Kubernetes API: %s. "+
			"Check kube-proxy there, and port 6443 of the control plane hosts", where, detail)
	default:
		return fmt.Sprintf("Cluster DNS does not answer pods on %s. "+
			"If Services work, look at `kubectl -n kube-system logs -l k8s-app=kube-dns`", where)
	}
}

func (r *Report) explainName(name, where string, required bool, onHosts string) {
	text := fmt.Sprintf("Pods on %s cannot resolve %s", where, name)
	switch {
	case onHosts != "":
		r.DNSHosts[name] = onHosts
		r.Problems = append(r.Problems, text+": only the hosts' /etc/hosts knows it, and pods do not read that file")
	case required:
		r.Problems = append(r.Problems, text+". Add it to your DNS or to dns.hosts, or set dns.upstreamnameservers")
	default:
		r.Warnings = append(r.Warnings,
			text+", one of the API's names. If they need it, add it to your DNS or to dns.hosts")
	}
}

// compareAnswers warns where pods and hosts both know a name, and disagree.
func (r *Report) compareAnswers(hostsFile map[string]string) {
	answers := map[string]string{}
	for _, c := range r.Checks {
		address := hostsFile[c.Target]
		if c.Kind == Name && c.OK && address != "" && !slices.Contains(strings.Fields(c.Detail), address) {
			answers[c.Target] = c.Detail
		}
	}
	for _, name := range slices.Sorted(maps.Keys(answers)) {
		r.Warnings = append(r.Warnings, fmt.Sprintf("Pods resolve %s to %s, but the hosts' /etc/hosts says %s",
			name, answers[name], hostsFile[name]))
	}
}

func joinSome(places []string) string {
	const most = 6
	if len(places) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(places[:most], ", "), len(places)-most)
	}
	return strings.Join(places, ", ")
}

// ParseHostsFile gives each name's first address that a pod could use.
func ParseHostsFile(text string) map[string]string {
	entries := map[string]string{}
	for line := range strings.Lines(strings.ToLower(text)) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		if address, err := netip.ParseAddr(fields[0]); err == nil && address.IsGlobalUnicast() {
			for _, name := range fields[1:] {
				if entries[name] == "" {
					entries[name] = address.String()
				}
			}
		}
	}
	return entries
}
