package plan

import (
	"fmt"
	"slices"
	"strings"

	"rke/services"
)

// chores are the kinds of step that an operator need not read.
var chores = []Kind{
	LinkLogs, BeginTrial, EndTrial, MoveLeader, Uncordon, CheckV2Store, MoveAddress, RetakeLock, Prefetch, Promote,
}

// Housekeeping reports whether the step only follows from others, or keeps rke's own files.
func (a Action) Housekeeping() bool {
	switch a.Kind {
	case WriteFiles:
		return a.Name != looseFiles && a.Name != obsoleteFiles
	case Save:
		return slices.Contains([]string{
			amendConfig, amendSeed, amendFormed, amendVersion, amendEtcdVersion, amendNextEncryption, amendPurged,
			amendBeginRound, amendWorkDone, amendHostDone, amendRestored, amendConverted, amendMoved,
		}, a.Name)
	case Start:
		return a.Form == services.FormSteady && a.Member != 0 // a learner's second start
	}
	return slices.Contains(chores, a.Kind)
}

// Gathering makes one line of the steps that differ only in their host, in the place of the first.
type Gathering struct {
	lines []gathered
	place map[[2]string]int
}

// Manner is how steps on several hosts are to be told.
type Manner int

// The manners.
const (
	Plainly Manner = iota
	InTurn         // they take something out of service, so the budget spreads them
	ForGood        // they cannot be undone, so every host is named
)

// MannerOf goes by a step's effects.
func MannerOf(effects []Effect) Manner {
	manner := Plainly
	for _, e := range effects {
		switch e.Kind {
		case Erases, RemovesMember, RebuildsMember, DeletesNode:
			return ForGood
		case Restarts, Pauses, Drains, Reboots, RunsCommand, SwitchesIngress:
			manner = InTurn
		default:
		}
	}
	return manner
}

type gathered struct {
	manner        Manner
	before, after string
	hosts         []string
}

// Add takes a sentence that may name the host, and what follows it.
func (g *Gathering) Add(sentence, host, rest string, manner Manner) {
	before, after, hosts := sentence, rest, []string(nil)
	if i := strings.LastIndex(sentence+" ", " "+host+" "); i >= 0 && host != "" {
		before, after, hosts = sentence[:i+1], sentence[i+1+len(host):]+rest, []string{host}
	}
	if g.place == nil {
		g.place = map[[2]string]int{}
	}
	i, seen := g.place[[2]string{before, after}]
	if !seen {
		i, g.lines = len(g.lines), append(g.lines, gathered{manner: manner, before: before, after: after})
		g.place[[2]string{before, after}] = i
	}
	g.lines[i].hosts = append(g.lines[i].hosts, hosts...)
}

// Lines has each line's hosts in the order of their first turn.
func (g *Gathering) Lines() (lines []string) {
	for _, line := range g.lines {
		seen := map[string]bool{}
		hosts := slices.DeleteFunc(slices.Clone(line.hosts), func(host string) bool {
			repeated := seen[host]
			seen[host] = true
			return repeated
		})
		list := abridge(hosts, ", ")
		switch {
		case line.manner == ForGood:
			list = strings.Join(hosts, ", ")
		case line.manner == InTurn && len(hosts) > 1:
			list += " in turn"
		}
		if times := len(line.hosts) / max(len(hosts), 1); times > 1 && line.manner == InTurn {
			list += fmt.Sprintf(", %d times", times)
		}
		lines = append(lines, line.before+list+line.after)
	}
	return lines
}
