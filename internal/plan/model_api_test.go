package plan_test

import (
	"errors"
	"maps"
	"regexp"
	"strings"

	"rke/internal/pure/machine"
)

// objects are what Kubernetes keeps in etcd.
type objects struct {
	nodes map[string]machine.Node
	// addons has the Kubernetes version that each was applied for.
	addons map[string]string
	// secretKeys are the encryption keys that some Secret may be stored with.
	secretKeys map[string]bool
	// podRanges and occupants are by Node.
	podRanges map[string]int
	occupants map[string]machine.Occupants
	// alarms are in etcd's database too, so they outlive a member and come back with a snapshot.
	alarms    []machine.EtcdAlarm
	delegated machine.DelegatedTrust
}

var errNoAPI = errors.New("no API server answers")

func addonNames() []string { return []string{"network", "dns"} }

func newObjects() objects {
	return objects{
		nodes: map[string]machine.Node{}, addons: map[string]string{}, secretKeys: map[string]bool{},
		podRanges: map[string]int{}, occupants: map[string]machine.Occupants{},
	}
}

func (o objects) clone() objects {
	return objects{
		maps.Clone(o.nodes), maps.Clone(o.addons), maps.Clone(o.secretKeys),
		maps.Clone(o.podRanges), maps.Clone(o.occupants), o.alarms, o.delegated,
	}
}

func (s *site) apiAnswers() bool { return len(s.serving(machine.APIServer)) > 0 }

func (s *site) addon(name, version string) machine.Addon {
	switch s.api.addons[name] {
	case "":
		return machine.Addon{Missing: []string{name}, NotReady: "it is missing"}
	case version:
		return machine.Addon{}
	}
	return machine.Addon{Changed: []string{name}}
}

var providerPattern = regexp.MustCompile(`secret"?: *"?([^\s"]+)|identity`)

// encryptionKeys are those that an API server reads with. It writes with the first.
func (c *container) encryptionKeys() []string {
	path, _ := strings.CutPrefix(c.flag("encryption-provider-config"), machine.ConfigDir+"/")
	if path == "" {
		return []string{"identity"}
	}
	return providerPattern.FindAllString(string(c.files[path].Content), -1)
}
