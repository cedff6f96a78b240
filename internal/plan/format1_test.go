package plan_test

import (
	"strings"
	"testing"

	"rke/internal/pure/machine"
)

// asFormat1 takes the lineage out of the operator's state and off every host, as if the release
// before lineages had done all that came before.
func (o *operator) asFormat1() {
	downgrade := func(state []byte) []byte {
		return []byte(strings.Replace(string(state), `"formatVersion": 2`, `"formatVersion": 1`, 1))
	}
	o.state = downgrade(o.state)
	for _, h := range o.servers {
		files := map[string]machine.File{}
		for path, file := range h.files {
			switch path {
			case machine.StateCopyFile:
				file.Content = downgrade(file.Content)
			case machine.OwnerFile:
				keysID, _, _ := strings.Cut(string(file.Content), "\n")
				file.Content = []byte(keysID + "\n")
			}
			files[path] = file
		}
		h.files = files
	}
}

func TestEveryCheckoutOfFormat1FindsItsCluster(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw n2:ecw n3:ecw n4:w")
	o.asFormat1()
	beforeRestore := o.state
	o.site = o.snapshot.clone()
	o.beginRestore()
	o.mustFinish(faults{})
	o.asFormat1()
	afterRestore := o.state

	var lineages []string
	for _, first := range [][]byte{beforeRestore, afterRestore} {
		site := o.clone()
		for _, checkout := range [][]byte{first, beforeRestore, afterRestore} {
			site.state = checkout
			run := site.open(faults{})
			if !run.converge().done() {
				site.fail("a checkout of format 1 was refused")
			}
			lineages = append(lineages, run.world.Record.Lineage)
		}
	}
	for _, lineage := range lineages {
		if lineage != lineages[0] {
			t.Fatalf("the checkouts disagree: %v", lineages)
		}
	}
}

func TestARehearsalOfFormat1IsNotProduction(t *testing.T) {
	t.Parallel()
	for _, migrated := range []bool{false, true} {
		for _, name := range []string{"n6", "n7"} {
			o := withCluster(t, "n1:ecw n2:w")
			spare := o.rehearsal()
			o.asFormat1()
			if migrated {
				o.mustFinish(faults{})
			}
			spare.asFormat1()
			o.takeHostsOf(spare)
			o.file.nodes = append(o.file.nodes, name+":ecw")
			if outcome := o.up(faults{}); len(outcome.changes) > 0 || !outcome.says("--clean-host "+name) {
				o.fail("the rehearsal's host was taken for production's")
			}
		}
	}
}

func TestAHostThatMissedTheMigrationIsStillOurs(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"n3", "n4"} {
		o := withCluster(t, "n1:ecw n2:ecw n3:ecw n4:w")
		o.asFormat1()
		o.server(name).down = true
		o.up(faults{})
		o.bringBack(o.server(name))
		o.mustFinish(faults{})
	}
}
