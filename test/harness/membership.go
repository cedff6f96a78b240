//go:build linux

package harness

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Scene is one of several subtests that share a cluster and build on each other.
type Scene struct {
	Name string
	Play func(t *testing.T)
}

// PlayScenes runs the scenes in order. One that stops short ends the test; one that only
// reports an error leaves the cluster fit for the next.
func PlayScenes(t *testing.T, scenes ...Scene) {
	t.Helper()
	for _, scene := range scenes {
		ended := false
		if !t.Run(scene.Name, func(t *testing.T) { scene.Play(t); ended = true }) && !ended {
			t.FailNow()
		}
	}
}

// StateCA is the CA certificate in the state file, read where RKE1's scripts read it.
func (c *Cluster) StateCA(t testing.TB) string {
	t.Helper()
	var state struct {
		CurrentState struct {
			CertificatesBundle map[string]struct{ CertificatePEM string }
		}
	}
	NoError(t, json.Unmarshal([]byte(c.ReadFile(t, "cluster.rkestate")), &state))
	ca := state.CurrentState.CertificatesBundle["kube-ca"].CertificatePEM
	if ca == "" {
		t.Fatal("the state file has no CA")
	}
	return ca
}

var (
	// plannedStep leaves out steps whose grouping depends on timing, or on who leads etcd.
	plannedStep = regexp.MustCompile(`^(Start|Restart|Remove|Stop|Clean|Add|Promote|Drain|Uncordon|Delete node|` +
		`Apply|Send|Switch|Install|Upgrade|Uninstall|Take|Forget|Save the state) `)
	loggedStep = regexp.MustCompile(`\[[a-z]+\] ([A-Z](?:[^:"]|:[^ "])+): ([^"]*)`)
)

// UpAsPlanned runs `rke plan` and then `rke up`, which must take the steps that were listed.
func (c *Cluster) UpAsPlanned(t testing.TB, flags ...string) Result {
	t.Helper()
	printed := Run(t, c.Command(append([]string{"plan", "--detailed-exitcode", "--output", "json"}, flags...)...))
	var plan struct {
		Changes []struct{ Description, Reason string }
	}
	if err := json.Unmarshal([]byte(printed.Stdout), &plan); err != nil || printed.Code != 2 {
		t.Errorf("rke plan exits %d, want 2 and JSON (%v)\n%s", printed.Code, err, printed.Output)
	}
	planned, taken := map[string]bool{}, map[string]bool{}
	note := func(steps map[string]bool, description, reason string) {
		if reason == "" {
			t.Errorf("%q has no reason", description)
		}
		// A controller exits when it loses its lease, at a moment that no plan can know.
		if plannedStep.MatchString(description) && reason != "it is not running" {
			// Nor whether the API will take all of the user's add-ons before the charts.
			steps[strings.Replace(description, "what needs no chart of ", "", 1)] = true
		}
	}
	for _, change := range plan.Changes {
		note(planned, change.Description, change.Reason)
	}
	result := c.Up(t, flags...)
	for _, match := range loggedStep.FindAllStringSubmatch(result.Output, -1) {
		note(taken, match[1], match[2])
	}
	if diff := cmp.Diff(planned, taken); diff != "" {
		t.Errorf("up departs from its plan (-planned +taken):\n%s", diff)
	}
	return result
}

// CheckUntouched fails the test if do changes a file of the operator's, or the keys, settings or
// etcd container of one of the hosts, or adds or removes a component there.
func (c *Cluster) CheckUntouched(t testing.TB, hosts []int, do func()) {
	t.Helper()
	before := c.fingerprint(t, hosts)
	do()
	if diff := cmp.Diff(before, c.fingerprint(t, hosts)); diff != "" {
		t.Errorf("something was changed (-before +after):\n%s", diff)
	}
}

func (c *Cluster) fingerprint(t testing.TB, hosts []int) map[string]string {
	t.Helper()
	// A killed run's helpers and lock go by themselves, so they are left out.
	const onHost = `docker ps -a --no-trunc --format '{{.Names}} {{.ID}}' |
	grep -E '^(etcd|kube|containerd|nginx)' | sort
docker inspect -f '{{.State.StartedAt}}' etcd 2>/dev/null || true
[ ! -d /etc/kubernetes ] || find /etc/kubernetes -type f -printf '%p %s %T@\n' | sort`
	prints := map[string]string{}
	for _, number := range hosts {
		prints[c.Lab.Host(number).Name()] = c.Lab.Host(number).Shell(t, onHost)
	}
	entries, err := os.ReadDir(c.Dir)
	NoError(t, err)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !entry.IsDir() {
			prints[entry.Name()] = info.ModTime().String()
		}
	}
	return prints
}

// CheckKept fails the test if a container with one of these names has changed on any host of before.
func (before Containers) CheckKept(t testing.TB, after Containers, components ...string) {
	t.Helper()
	for name, identity := range before {
		_, component, _ := strings.Cut(name, "/")
		if slices.Contains(components, component) && after[name] != identity {
			t.Errorf("%s was %q and is now %q", name, identity, after[name])
		}
	}
}

// CheckCleaned fails the test if the host holds a component, a key, an audit log, etcd data or a snapshot.
func (h Host) CheckCleaned(t testing.TB) {
	t.Helper()
	h.CheckRemoved(t)
	h.CheckNoCopyOfEtcd(t)
	if left := h.Shell(t, "find /var/log/kube-audit -type f 2>/dev/null || true"); left != "" {
		t.Errorf("%s still holds:\n%s", h.Name(), left)
	}
}

// CheckNoCopyOfEtcd fails the test if the host holds etcd data, set aside or not, or a snapshot.
func (h Host) CheckNoCopyOfEtcd(t testing.TB) {
	t.Helper()
	if left := h.Shell(t, "find /var/lib/etcd* "+SnapshotDir+" -type f 2>/dev/null || true"); left != "" {
		t.Errorf("%s still holds:\n%s", h.Name(), left)
	}
}

// CheckRemoved is CheckCleaned after `rke remove`, which keeps the cluster's last records.
func (h Host) CheckRemoved(t testing.TB) {
	t.Helper()
	const leftovers = `docker ps -a --format '{{.Names}}' | grep -E '^(etcd|kube|containerd|nginx)' || true
find /etc/kubernetes /var/lib/etcd* -type f 2>/dev/null || true`
	if left := h.Shell(t, leftovers); left != "" {
		t.Errorf("%s still holds:\n%s", h.Name(), left)
	}
}

// CheckRegistered fails the test unless the configured hosts, and no others, are the cluster's Nodes.
func (c *Cluster) CheckRegistered(t testing.TB) {
	t.Helper()
	var want []string
	for _, host := range slices.Sorted(slices.Values(c.Hosts(""))) {
		want = append(want, c.Lab.Host(host).Name())
	}
	if got := strings.Fields(c.Field(t, "", "nodes", "{.items[*].metadata.name}")); !slices.Equal(got, want) {
		t.Errorf("the Nodes are %q, want %q", got, want)
	}
}
