package plan

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

// movedRanges refuses a flag that gets round a key that cannot change. A range may only grow.
func (p *planner) movedRanges() error {
	if p.Record.Etcd.Stage != record.Formed || p.Record.Etcd.Restore != nil {
		return nil
	}
	for _, r := range []struct{ component, service, flag, why string }{
		{machine.APIServer, "kube-api", "service-cluster-ip-range", "each Service keeps its address"},
		{machine.ControllerManager, "kube-controller", "cluster-cidr", "each node keeps its pod range"},
	} {
		var from, to string
		kept := false
		for _, h := range p.Hosts {
			if h.Usable() && h.running(r.component) && h.Wants(r.component) {
				from, _ = services.Flag(h.Instances[r.component].Container, r.flag)
				to, _ = services.Flag(h.Want.Components[r.component].Container, r.flag)
				kept = kept || covers(to, from)
			}
		}
		if from != "" && !kept {
			return fmt.Errorf("--%s cannot change from %s to %s on a live cluster: %s. "+
				"Put services.%s.extra_args back as it was; to change the range, build a new cluster",
				r.flag, from, to, r.why, r.service)
		}
	}
	return nil
}

// covers reports whether each range of inner lies within one of outer.
func covers(outer, inner string) bool {
	return !slices.ContainsFunc(prefixes(inner), func(in netip.Prefix) bool {
		return !slices.ContainsFunc(prefixes(outer), func(out netip.Prefix) bool {
			return out.Bits() <= in.Bits() && out.Contains(in.Addr())
		})
	})
}

func prefixes(list string) (parsed []netip.Prefix) {
	for text := range strings.SplitSeq(list, ",") {
		if prefix, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
			parsed = append(parsed, prefix)
		}
	}
	return parsed
}
