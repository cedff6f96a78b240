package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// EffectKind is the name of an effect in a plan's JSON.
type EffectKind string

// The kinds of effect.
const (
	TrustsRetiredCA EffectKind = "trust-retired-ca" // Target is what to run afterwards
	Restores        EffectKind = "restore"
	Erases          EffectKind = "erase"
	Decrypts        EffectKind = "decrypt"
	Prunes          EffectKind = "prune"
	Upgrades        EffectKind = "upgrade"
	TakesOver       EffectKind = "take-over"
	DropsCA         EffectKind = "drop-ca"
	ReplacesEtcdCA  EffectKind = "replace-etcd-ca"
	RemovesMember   EffectKind = "remove-member"
	RebuildsMember  EffectKind = "rebuild-member"
	DeletesNode     EffectKind = "delete-node"
	RenamesNode     EffectKind = "rename-node" // Target is the old name
	Drains          EffectKind = "drain"
	StopsPods       EffectKind = "stop-pods"
	Reboots         EffectKind = "reboot"
	RunsCommand     EffectKind = "run-command"
	DeletesSnapshot EffectKind = "delete-snapshot"
	DropsTokenKey   EffectKind = "drop-service-account-key"
	StopsEncrypting EffectKind = "stop-encrypting-snapshots"
	Restarts        EffectKind = "restart"
	Stops           EffectKind = "stop"
	Pauses          EffectKind = "pause"
	ChangesAddon    EffectKind = "change-add-on"
	ChangesChart    EffectKind = "change-chart"
	UninstallsChart EffectKind = "uninstall-chart"
	SwitchesIngress EffectKind = "switch-ingress"
	Unhonoured      EffectKind = "drop-ingress-setting"
)

type effectRow struct {
	kind    EffectKind
	heading string
	// needsConsent has `up --plan` refuse it unless the plan names it. Restarts and repairs need none, or a plan
	// would be outdated by every certificate that comes due.
	needsConsent, irreversible bool
}

// effectRows has the gravest first.
var effectRows = []effectRow{
	{kind: TrustsRetiredCA, heading: "A retired CA is trusted again, until you run", irreversible: true},
	{kind: Restores, heading: "All data replaced by snapshot", irreversible: true},
	{kind: Erases, heading: "Erased", needsConsent: true, irreversible: true},
	{kind: Decrypts, heading: "Decrypted", needsConsent: true, irreversible: true},
	{kind: Prunes, heading: "Objects deleted", needsConsent: true, irreversible: true},
	{kind: UninstallsChart, heading: "Charts uninstalled", needsConsent: true, irreversible: true},
	{kind: DeletesSnapshot, heading: "Snapshot deleted", irreversible: true},
	{kind: StopsEncrypting, heading: "New snapshots are no longer encrypted", needsConsent: true},
	{kind: DropsTokenKey, heading: "The old service-account key is dropped", irreversible: true},
	{kind: Upgrades, heading: "Upgraded to", irreversible: true},
	{kind: TakesOver, heading: "Taken over from RKE1", irreversible: true},
	{kind: DropsCA, heading: "The old CA is dropped", irreversible: true},
	{kind: ReplacesEtcdCA, heading: "etcd gets a new CA, so your own clients of etcd need new files", irreversible: true},
	{kind: RemovesMember, heading: "Removed from etcd", needsConsent: true},
	{kind: RebuildsMember, heading: "etcd members rebuilt"},
	{kind: DeletesNode, heading: "Nodes deleted", needsConsent: true},
	{kind: RenamesNode, heading: "Nodes renamed", needsConsent: true},
	{kind: Drains, heading: "Drained", needsConsent: true},
	{kind: StopsPods, heading: "Pods stopped without a drain", needsConsent: true},
	{kind: Unhonoured, heading: "Not honoured by Traefik", needsConsent: true},
	{kind: SwitchesIngress, heading: "Ingress controller switched, a node at a time", needsConsent: true},
	{kind: RunsCommand, heading: "Your command runs on"},
	{kind: Reboots, heading: "Rebooted"},
	{kind: Restarts, heading: "Restarted"},
	{kind: Stops, heading: "Stopped"},
	{kind: Pauses, heading: "Paused"},
	{kind: ChangesAddon, heading: "Add-ons changed"},
	{kind: ChangesChart, heading: "Charts upgraded", needsConsent: true},
}

func (k EffectKind) row() effectRow {
	return effectRows[slices.IndexFunc(effectRows, func(row effectRow) bool { return row.kind == k })]
}

// Distinct lists each effect once, in the order of their first mention.
func Distinct(effects []Effect) []Effect {
	seen, distinct := map[Effect]bool{}, []Effect{}
	for _, e := range effects {
		if !seen[e] {
			seen[e], distinct = true, append(distinct, e)
		}
	}
	return distinct
}

// Summary has a line for each kind of effect, the gravest first. It stays short for any number of hosts.
func Summary(effects []Effect) (lines []string) {
	byKind := map[EffectKind][]Effect{}
	for _, e := range Distinct(effects) {
		byKind[e.Kind] = append(byKind[e.Kind], e)
	}
	for _, row := range effectRows {
		if len(byKind[row.kind]) == 0 {
			continue
		}
		line := row.heading
		if what := listEffects(byKind[row.kind]); what != "" {
			line += ": " + what
		}
		if row.irreversible && row.kind != TrustsRetiredCA {
			line += " (cannot be undone)"
		}
		lines = append(lines, line)
	}
	return lines
}

// Outlook is the Summary of what is to come. It also says what does not happen.
func Outlook(effects []Effect) []string {
	has := func(kinds ...EffectKind) bool {
		return slices.ContainsFunc(effects, func(e Effect) bool { return slices.Contains(kinds, e.Kind) })
	}
	var spared []string
	if !has(Restarts, Stops, Pauses, ChangesAddon, ChangesChart, SwitchesIngress, RebuildsMember, StopsPods, Reboots,
		RunsCommand) {
		spared = append(spared, "restarted")
	}
	if !has(Drains, StopsPods) {
		spared = append(spared, "drained")
	}
	if !has(Erases, Prunes, Restores, RemovesMember, RebuildsMember, DeletesNode, DeletesSnapshot, UninstallsChart) {
		spared = append(spared, "erased")
	}
	lines := Summary(effects)
	if last := len(spared) - 1; last > 0 {
		lines = append(lines, "Nothing is "+strings.Join(spared[:last], ", ")+" or "+spared[last])
	} else if last == 0 {
		lines = append(lines, "Nothing is "+spared[0])
	}
	return lines
}

// listEffects joins the targets that share their hosts, as in "etcd, kubelet on n1, n2; kube-proxy on n3".
func listEffects(effects []Effect) string {
	var plain, targets []string
	hostsOf := map[string][]string{}
	for _, e := range effects {
		switch {
		case e.Kind == Erases && e.Address != "" && e.Host != e.Address: // a successor may have the same name
			plain = append(plain, e.Host+" ("+e.Address+")")
		case e.Kind == RenamesNode:
			plain = append(plain, e.Target+" to "+e.Host)
		case e.Host == "" || e.Target == "" || e.Target == e.Host:
			plain = append(plain, cmp.Or(e.Target, e.Host))
		default:
			if hostsOf[e.Target] == nil {
				targets = append(targets, e.Target)
			}
			hostsOf[e.Target] = append(hostsOf[e.Target], e.Host)
		}
	}
	var groups []string
	for _, hosts := range hostsOf {
		slices.Sort(hosts)
	}
	for len(targets) > 0 {
		hosts := hostsOf[targets[0]]
		alike := func(target string) bool { return slices.Equal(hostsOf[target], hosts) }
		together := slices.DeleteFunc(slices.Clone(targets), func(target string) bool { return !alike(target) })
		groups = append(groups, strings.Join(together, ", ")+" on "+abridge(hosts, ", "))
		targets = slices.DeleteFunc(targets, alike)
	}
	if len(plain) > 0 {
		groups = append(groups, abridge(plain, ", "))
	}
	return strings.Join(groups, "; ")
}

// abridge joins the first few of a list, and counts the rest.
func abridge(items []string, separator string) string {
	const most = 8
	if len(items) <= most {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most-1], separator), len(items)-most+1)
}
