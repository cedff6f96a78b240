package cluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/record"
	"rke/internal/report"
	"rke/internal/tools/plantest"
)

// damage replaces one member of a state file, or with nil deletes it.
type damage struct {
	path  string
	value any
}

func (d damage) do(node any) {
	names := strings.Split(d.path, "/")
	for i, name := range names {
		if list, ok := node.([]any); ok && len(list) > 0 {
			node = list[0]
		}
		members, ok := node.(map[string]any)
		switch {
		case !ok:
			return
		case i < len(names)-1:
			node = members[name]
		case d.value == nil:
			delete(members, name)
		default:
			members[name] = d.value
		}
	}
}

// damages has what a merge or an edit could do to each member, and the members of states that are under way.
func damages(state map[string]any) []damage {
	var all []damage
	var walk func(path string, node any)
	walk = func(path string, node any) {
		all = append(all, damage{path, nil})
		switch node := node.(type) {
		case map[string]any:
			for _, name := range slices.Sorted(maps.Keys(node)) {
				walk(path+"/"+name, node[name])
			}
		case []any:
			if all = append(all, damage{path, []any{nil}}); len(node) > 0 {
				walk(path, node[0])
			}
		case string:
			all = append(all, damage{path, "junk"})
		}
	}
	walk("record", state["record"])
	walk("currentState/rkeConfig/nodes", state["currentState"].(map[string]any)["rkeConfig"].(map[string]any)["nodes"])
	type members = map[string]any
	for _, stage := range []string{"founding", "formed", "restoring"} {
		for _, seed := range []string{"", "192.0.2.1", "192.0.2.2", "192.0.2.9"} {
			for _, restore := range []any{nil, members{}, members{"name": "a", "digest": "b", "hostPath": "/c"}} {
				etcd := members{"stage": stage, "seed": seed, "token": "t", "restore": restore}
				all = append(all, damage{"record/etcd", etcd})
			}
		}
	}
	for _, ca := range []string{"kube", "etcd", "requestHeader"} {
		for _, stage := range []string{"trusting", "overlap", "junk"} {
			all = append(all, damage{"record/keys/" + ca + "/stage", stage})
		}
	}
	return append(all,
		damage{"formatVersion", nil}, damage{"formatVersion", 1}, damage{"formatVersion", -1},
		damage{"currentState/rkeConfig/services", nil}, damage{"currentState/rkeConfig/kubernetesVersion", "junk"},
		damage{"record/encryption", members{"config": "junk"}},
		damage{"record/encryption", members{"rewrite": []any{"junk"}}},
		damage{"record/encryption", members{"pending": []any{members{}}, "undo": "junk"}},
		damage{"record/takeover", members{"converting": true, "kept": members{"junk": "", "dns": "{}"}}},
		damage{"record/departed", []any{members{}}},
		damage{"record/departed", []any{members{"address": "192.0.2.9", "role": []any{"etcd"}}}},
		damage{"record/moved", []any{"192.0.2.9"}}, damage{"record/etcd/fenced", []any{"192.0.2.1", "192.0.2.9"}},
		damage{"record/claims", members{"192.0.2.9": ""}},
	)
}

// TestNoStateFilePanicsACommand tries each damage alone, and then seeded pairs.
func TestNoStateFilePanicsACommand(t *testing.T) {
	built := plantest.Built(t)
	parse := func() (state map[string]any) {
		if err := json.Unmarshal(built.StateFile, &state); err != nil {
			t.Fatal(err)
		}
		return state
	}
	all, random := damages(parse()), rand.New(rand.NewPCG(1, 2))
	var cases [][]damage
	for _, d := range all {
		cases = append(cases, []damage{d})
	}
	for range 60 {
		cases = append(cases, []damage{all[random.IntN(len(all))], all[random.IntN(len(all))]})
	}
	opened := 0
	for _, damaged := range cases {
		state := parse()
		for _, d := range damaged {
			d.do(state)
			state = reparsed(t, state) // so that the next damage cannot alter this one's value
		}
		content, _ := json.Marshal(state)
		if r, err := record.Decode(content); err == nil {
			opened++
			tryCommands(t, fmt.Sprint(damaged), built, r, content)
		}
	}
	if opened < len(cases)/10 {
		t.Errorf("only %d of %d states reached the commands", opened, len(cases))
	}
}

func reparsed(t *testing.T, state map[string]any) (copied map[string]any) {
	content, _ := json.Marshal(state)
	if err := json.Unmarshal(content, &copied); err != nil {
		t.Fatal(err)
	}
	return copied
}

func tryCommands(t *testing.T, label string, built *plan.World, r record.Record, content []byte) {
	ctx := t.Context()
	for name, command := range map[string]func(*Observed){
		"up":      func(c *Observed) { _ = c.predict(ctx, report.NewPlan("up", plan.ClusterRef{}), false, nil) },
		"remove":  func(c *Observed) { _, _ = c.PlanRemove(ctx, plan.Request{}) },
		"defrag":  func(c *Observed) { _, _ = c.PlanDefragment(ctx) },
		"recover": func(c *Observed) { c.world.Hosts[0].Etcd.Healthy = false; _, _ = c.PlanRecover(ctx, anyDocker) },
		"status": func(c *Observed) {
			c.world.Health()
			c.files.Kubeconfig()
			report.Notices(c.world)
			_ = c.Reports.Faults(anyDocker.Preflight)
		},
	} {
		func() {
			defer func() {
				if cause := recover(); cause != nil {
					t.Errorf("%s panics after %s: %v\n%s", name, label, cause, debug.Stack())
				}
			}()
			log, _ := plantest.Log()
			c := newCluster(built.Config, Options{Paths: built.Paths, Log: log, Version: "old", Lenient: name != "up"})
			defer c.Close()
			c.world.SetRecord(r, content)
			if c.resolve() == nil {
				seeAs(c.world, built)
				command(c.observed())
			}
		}()
	}
}

// seeAs gives a world its own copy of what was seen in another.
func seeAs(w, seen *plan.World) {
	for _, h := range seen.Hosts {
		own := *h
		own.Instances, own.Problems = maps.Clone(h.Instances), maps.Clone(h.Problems)
		own.Disk.Files, own.Disk.WALs = maps.Clone(h.Disk.Files), maps.Clone(h.Disk.WALs)
		own.Etcd.Members, own.Etcd.Answers = slices.Clone(h.Etcd.Members), h.Node.IsEtcd()
		*w.Host(h.Node.Address) = own
	}
	w.API = plan.API{Known: true, Nodes: maps.Clone(seen.API.Nodes), Addons: maps.Clone(seen.API.Addons)}
	w.Request.AgentVersions = seen.Request.AgentVersions
	w.SetConfig(w.Config)
}
