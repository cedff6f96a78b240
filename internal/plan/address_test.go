package plan_test

import (
	"slices"
	"strings"
	"testing"

	"filippo.io/age"

	"rke/internal/plan"
)

func withAddress(t *testing.T, nodes string) *operator {
	o := withCluster(t, nodes)
	o.file.set("api_virtual_ip", "192.0.2.100")
	o.mustFinish(faults{})
	return o
}

func TestTheAddressMovesBeforeEachAPIServerRestarts(t *testing.T) {
	t.Parallel()
	o := withAddress(t, "n1:ecw n2:c")
	o.file.args["kube-api"] = "v: 4"
	o.expectDone(o.up(faults{}), "^move-address|^start.*(apiserver|virtual)",
		"move-address n1 start, start n1 kube-apiserver, move-address n2 start, start n2 kube-apiserver")
}

func TestNoRotationRestartsTheAddressAgent(t *testing.T) {
	t.Parallel()
	o := withAddress(t, "n1:ecw")
	o.request.Rotation = &plan.Rotation{CA: true}
	o.expectDone(o.up(faults{}), "virtual|move-address", "")
}

func TestAnAddressThatFailsHoldsNothingBack(t *testing.T) {
	t.Parallel()
	o := withAddress(t, "n1:ecw n2:c")
	o.file.args["kubelet"] = "v: 4"
	steps, problem := o.withGoal(plan.GoalUp, func(w *plan.World) {
		w.Host("192.0.2.1").Problems[plan.AddressProbe] = "no route"
	}, "await-address n1")
	if !strings.Contains(steps, "start n2 kubelet") || !strings.Contains(problem, "virtual address") {
		o.fail("the steps were %s, and the run said %q", steps, problem)
	}
}

func TestTheKubeconfigGetsTheAddressOnceItWorks(t *testing.T) {
	t.Parallel()
	const virtual = "https://192.0.2.100:6443"
	o := withCluster(t, "n1:ecw")
	o.file.set("api_virtual_ip", "192.0.2.100")
	if server, _ := o.open(faults{}).world.KubeconfigServer(""); server == virtual {
		o.fail("no agent runs yet")
	}
	o.mustFinish(faults{})
	if server, _ := o.open(faults{}).world.KubeconfigServer(""); server != virtual {
		o.fail("the server is %s", server)
	}
}

func TestAnOldDirectoryKeepsTheAddressAndTheEncryption(t *testing.T) {
	t.Parallel()
	for want, edit := range map[string][]string{
		"take the API off 192.0.2.100": {"api_virtual_ip", "192.0.2.100"},
		"close the health checks":      {"services.kube-api.open_health_checks", "true"},
		"stop encrypting snapshots":    {"services.etcd.backup_config.encrypt_to", "[" + ageRecipient + "]"},
	} {
		o := withCluster(t, "n1:ecw")
		o.goBackAfter(func() { o.file.set(edit...) })
		o.expectRefusal(o.up(faults{}), want)
	}
}

func TestAnOldDirectoryEncryptsToNoFormerKey(t *testing.T) {
	t.Parallel()
	const key = "services.etcd.backup_config.encrypt_to"
	next, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	o := withCluster(t, "n1:ecw")
	o.file.set(key, "["+ageRecipient+"]")
	o.mustFinish(faults{})
	o.goBackAfter(func() { o.file.set(key, "["+next.Recipient().String()+"]") })
	o.file.set(key, "["+ageRecipient+"]")
	o.expectRefusal(o.up(faults{}), "former keys")
	if got := o.open(faults{}).world.SnapshotRecipients(); !slices.Equal(got, []string{next.Recipient().String()}) {
		t.Errorf("a snapshot is encrypted to %s", got)
	}
}

func TestALoneBinaryRefusesWhatAnOldAgentWouldIgnore(t *testing.T) {
	t.Parallel()
	for key, value := range map[string]string{
		"api_virtual_ip": "192.0.2.100", "services.etcd.backup_config.encrypt_to": "[" + ageRecipient + "]",
	} {
		o := withCluster(t, "n1:ecw")
		o.file.set(key, value)
		o.expectRefusal(o.upWith(faults{}, loneBinary("n1")), "rke_linux-amd64")
	}
}
