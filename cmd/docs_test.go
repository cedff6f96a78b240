package cmd

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/urfave/cli/v2"
)

var update = flag.Bool("update", false, "rewrite the tables of docs/commands.md")

// rke1Flags lists every command of RKE1 with its flags. The first is rke itself.
func rke1Flags() map[string]string {
	const (
		common = "config ssh-agent-auth ignore-docker-version "
		s3     = "s3 s3-endpoint s3-endpoint-ca access-key secret-key bucket-name region folder "
	)
	return map[string]string{
		"": "debug d quiet q trace",
		"up": common + "update-only disable-port-check init custom-certs cert-dir local dind " +
			"dind-storage-driver dind-dns-server",
		"remove":                common + "force local dind",
		"version":               "config",
		"config":                "name n empty e print p system-images s list-version l all a version",
		"etcd snapshot-save":    common + s3 + "name",
		"etcd snapshot-restore": common + s3 + "name use-local-state custom-certs cert-dir",
		"cert rotate":           common + "service rotate-ca",
		"cert generate-csr":     "config cert-dir",
		"encrypt rotate-key":    common,
		"util get-state-file":   common,
		"util get-kubeconfig":   common,
	}
}

// allCommands gives the visible commands by the words that name them.
func allCommands() map[string]*cli.Command {
	all := map[string]*cli.Command{}
	var add func(path string, command *cli.Command)
	add = func(path string, command *cli.Command) {
		all[path] = command
		for _, sub := range command.VisibleCommands() {
			add(strings.TrimSpace(path+" "+sub.Name), sub)
		}
	}
	root := new(app).cli()
	add("", &cli.Command{
		Usage: root.Usage, Description: root.Description, Flags: root.Flags, Subcommands: root.Commands,
	})
	return all
}

func hasFlag(command *cli.Command, name string) bool {
	return command != nil && flagNamed(command, name) != nil
}

func TestEveryFlagOfRKE1IsTaken(t *testing.T) {
	commands := allCommands()
	for path, flags := range rke1Flags() {
		for name := range strings.FieldsSeq(flags) {
			if !hasFlag(commands[path], name) {
				t.Errorf("rke %s lacks --%s", path, name)
			}
		}
	}
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	for path, command := range allCommands() {
		help, err := exec.Command("rke", append(strings.Fields(path), "--help")...).Output()
		_, examples, _ := strings.Cut(string(help), "Example:")
		if err != nil || command.Usage == "" || !strings.Contains(examples, "rke "+path) {
			t.Errorf("rke %s --help (error: %v) lacks a summary or an example:\n%s", path, err, help)
		}
		for line := range strings.Lines(string(help)) {
			if len(line) > helpWidth+1 && !strings.HasPrefix(line, "     rke ") {
				t.Errorf("rke %s --help has a line too wide: %s", path, line)
			}
		}
	}
}

func TestManualListsEveryCommandAndFlag(t *testing.T) {
	const path = "../docs/commands.md"
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	commands := allCommands()
	want := withTable(t, string(content), "| Command | What it does | Status |\n|---|---|---|\n", commandRows(commands))
	want = withTable(t, want, "| Flag | Commands | What it does | Status |\n|---|---|---|---|\n", flagRows(commands))
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(string(content), want); diff != "" {
		t.Errorf("%s is out of date; run `go test ./cmd -update`\n%s", path, diff)
	}
}

func withTable(t *testing.T, page, header, rows string) string {
	before, rest, found := strings.Cut(page, header)
	if !found {
		t.Fatalf("the manual has no table that begins %q", header)
	}
	for strings.HasPrefix(rest, "|") {
		_, rest, _ = strings.Cut(rest, "\n")
	}
	return before + header + rows + rest
}

func origin(inRKE1 bool) string { return map[bool]string{true: "from RKE1", false: "new"}[inRKE1] }

func commandRows(commands map[string]*cli.Command) (rows string) {
	for _, path := range slices.Sorted(maps.Keys(commands)) {
		if command := commands[path]; len(command.Subcommands) == 0 {
			rows += fmt.Sprintf("| `%s` | %s | %s |\n", path, command.Usage, origin(rke1Flags()[path] != ""))
		}
	}
	return rows
}

// flagRows has a row for each meaning of a flag.
func flagRows(commands map[string]*cli.Command) string {
	type row struct{ spelling, meaning string }
	takers, inRKE1 := map[row][]string{}, map[row]bool{}
	for _, path := range slices.Sorted(maps.Keys(commands)) {
		for _, f := range commands[path].VisibleFlags() {
			spelling, meaning := describeFlag(f)
			r := row{spelling, strings.ReplaceAll(meaning, "|", `\|`)}
			takers[r] = append(takers[r], path)
			inRKE1[r] = inRKE1[r] || slices.Contains(strings.Fields(rke1Flags()[path]), f.Names()[0])
		}
	}
	var rows []string
	for r, paths := range takers {
		rows = append(rows, fmt.Sprintf("| `%s` | %s | %s | %s |\n", r.spelling, nameTakers(commands, paths), r.meaning,
			origin(inRKE1[r])))
	}
	slices.Sort(rows)
	return strings.Join(rows, "")
}

// nameTakers shortens a list that holds every command that contacts hosts.
func nameTakers(commands map[string]*cli.Command, paths []string) string {
	if paths[0] == "" {
		return "all"
	}
	contactsHosts := func(path string) bool { return hasFlag(commands[path], "ssh-wait") }
	for path := range commands {
		if contactsHosts(path) && !slices.Contains(paths, path) {
			return strings.Join(paths, ", ")
		}
	}
	return strings.Join(append([]string{"all that contact hosts"}, slices.DeleteFunc(paths, contactsHosts)...), ", ")
}
