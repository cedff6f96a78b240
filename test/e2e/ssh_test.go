//go:build e2e && linux

package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"rke/test/harness"
)

// sshOperator has keys of its own, and a cluster.yml that says nothing but what a test gives.
type sshOperator struct{ *harness.Cluster }

// configure takes each node's keys in YAML's flow form.
func (o sshOperator) configure(t *testing.T, top string, nodes ...string) {
	t.Helper()
	file := harness.NoExtras + top + "\nnodes:\n"
	for _, node := range nodes {
		file += "- {role: [etcd, controlplane, worker], " + node + "}\n"
	}
	o.WriteFile(t, "cluster.yml", file)
}

func (o sshOperator) keygen(t *testing.T, args ...string) {
	t.Helper()
	cmd := exec.Command("ssh-keygen", append([]string{"-q"}, args...)...)
	cmd.Dir = o.Dir
	harness.Run(t, cmd).Must(t)
}

// authorize lets user rke in on these hosts with the public half of a key.
func (o sshOperator) authorize(t *testing.T, options, key string, hosts ...int) {
	t.Helper()
	line := options + strings.TrimSpace(o.ReadFile(t, key+".pub"))
	for _, host := range hosts {
		o.Lab.Host(host).Run(t, "sh", "-c", `echo "$1" >>/home/rke/.ssh/authorized_keys`, "sh", line)
	}
}

func (o sshOperator) try(t *testing.T, env string, flags ...string) harness.Result {
	t.Helper()
	cmd := o.Command(append([]string{"preflight", "--disable-port-check"}, flags...)...)
	cmd.Env = append(cmd.Env, strings.Fields(env)...)
	return harness.Run(t, cmd)
}

// startAgent serves one key, and returns the variable that leads to it.
func (o sshOperator) startAgent(t *testing.T, key, passphrase string) string {
	t.Helper()
	private, err := ssh.ParseRawPrivateKeyWithPassphrase([]byte(o.ReadFile(t, key)), []byte(passphrase))
	keys := agent.NewKeyring()
	if err == nil {
		err = keys.Add(agent.AddedKey{PrivateKey: private})
	}
	harness.NoError(t, err)
	listener, err := net.Listen("unix", o.Path("agent"))
	harness.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = agent.ServeAgent(keys, conn) }()
		}
	}()
	return "SSH_AUTH_SOCK=" + o.Path("agent")
}

func checkSSH(t *testing.T, lab *harness.Lab) {
	for _, scenario := range []struct {
		name string
		run  func(*testing.T, sshOperator)
	}{
		{"kinds of key, and IPv6", sshKindsOfKey},
		{"a passphrase and the agent", sshPassphrase},
		{"certificates and a bastion", sshCertificatesAndBastion},
		{"the ssh config", sshConfigFile},
		{"host keys", sshHostKeys},
		{"a booting host is waited for", sshBootingHost},
	} {
		t.Run(scenario.name, func(t *testing.T) { scenario.run(t, sshOperator{lab.Workspace(t)}) })
	}
}

const (
	sshNode1  = "user: rke, address: 10.77.0.11"
	sshNode2  = "user: rke, address: 10.77.0.12"
	sshPassed = "0 problem(s)"
)

func sshKindsOfKey(t *testing.T, o sshOperator) {
	harness.NoError(t, os.Mkdir(o.Path("home/.ssh"), 0o700))
	o.keygen(t, "-t", "rsa", "-b", "2048", "-m", "PEM", "-N", "", "-f", "rsa")
	o.keygen(t, "-t", "ecdsa", "-N", "", "-f", "ecdsa")
	o.keygen(t, "-t", "ed25519", "-N", "", "-f", "home/.ssh/id_ed25519")
	o.authorize(t, "", "rsa", 1)
	o.authorize(t, "", "ecdsa", 2)
	o.authorize(t, "", "home/.ssh/id_ed25519", 3)
	harness.Run(t, o.Lab.Command("ip", "address", "add", "fd77::1/64", "dev", "br0", "nodad")).Must(t)
	o.Lab.Host(3).Run(t, "ip", "address", "add", "fd77::13/64", "dev", "eth0", "nodad")
	o.configure(t, "", sshNode1+", ssh_key_path: rsa", fmt.Sprintf("%s, ssh_key: %q", sshNode2, o.ReadFile(t, "ecdsa")),
		`user: rke, address: "fd77::13", internal_address: 10.77.0.13, hostname_override: node3`)
	o.try(t, "").Must(t, sshPassed)
}

func sshPassphrase(t *testing.T, o sshOperator) {
	const passphrase = "open sesame"
	o.keygen(t, "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", "locked")
	o.authorize(t, "", "locked", 1, 2)
	o.configure(t, "ssh_key_path: locked", sshNode1, sshNode2)
	o.try(t, "").MustFail(t, "locked needs a passphrase", "no terminal")

	terminal := o.Lab.Command("script", "-qec", `"$RKE" preflight --disable-port-check`, "/dev/null")
	terminal.Dir = o.Dir
	terminal.Env = append(terminal.Env, "HOME="+o.Path("home"), "RKE="+harness.Binary(), "SHELL=/bin/sh")
	keyboard, err := terminal.StdinPipe()
	harness.NoError(t, err)
	asking := harness.Start(t, terminal)
	asking.AwaitOutput(t, "Passphrase for locked")
	if _, err := io.WriteString(keyboard, passphrase+"\n"); err != nil {
		t.Fatal(err)
	}
	if out := asking.Wait(t).Must(t, sshPassed).Output; strings.Count(out, "Passphrase for") != 1 {
		t.Errorf("it asked more than once:\n%s", out)
	}

	withAgent := o.startAgent(t, "locked", passphrase)
	o.try(t, withAgent).Must(t, sshPassed)
	o.configure(t, "ssh_agent_auth: true", sshNode1)
	o.try(t, withAgent).Must(t, sshPassed)
}

// Host 1 is the bastion, and only it knows the names.
func sshCertificatesAndBastion(t *testing.T, o sshOperator) {
	o.keygen(t, "-t", "ed25519", "-N", "", "-f", "ca")
	o.authorize(t, "cert-authority ", "ca", 1, 2, 3)
	for _, key := range []string{"cluster", "node", "gate"} {
		o.keygen(t, "-t", "ed25519", "-N", "", "-f", key)
		o.keygen(t, "-s", "ca", "-I", key, "-n", "rke", key+".pub")
		harness.NoError(t, os.Rename(o.Path(key+"-cert.pub"), o.Path(key+".signed")))
	}
	o.Lab.Host(1).Shell(t, `printf '10.77.0.12 inner2\n10.77.0.13 inner3\n' >>/etc/hosts`)
	const top = "ssh_key_path: cluster\nssh_cert_path: cluster.signed\n" +
		"bastion_host: {address: 10.77.0.11, user: rke, ssh_key_path: gate, ssh_cert_path: %s}"
	own := fmt.Sprintf("user: rke, address: inner3, ssh_key_path: node, ssh_cert: %q", o.ReadFile(t, "node.signed"))
	o.configure(t, fmt.Sprintf(top, "gate.signed"), "user: rke, address: inner2", own)
	o.try(t, "").Must(t, sshPassed)

	o.configure(t, fmt.Sprintf(top, "gate.signed"), "user: rke, address: inner4.invalid")
	o.try(t, "", "--ssh-wait", "0").MustFail(t, "name not found", "bastion 10.77.0.11 cannot resolve inner4.invalid")
	o.configure(t, fmt.Sprintf(top, "node.signed"), "user: rke, address: inner2")
	o.try(t, "").MustFail(t, "login refused", "at bastion 10.77.0.11")
}

func sshConfigFile(t *testing.T, o sshOperator) {
	o.Lab.Host(1).Shell(t, `echo 10.77.0.12 behind2 >>/etc/hosts`)
	o.WriteFile(t, "home/.ssh/config", "Host gate\n HostName 10.77.0.11\nHost db\n HostName behind2\n ProxyJump gate\n"+
		"Host *\n User rke\n IdentityFile "+o.Lab.SSHKey()+"\n")
	o.configure(t, "", "address: db")
	o.try(t, "").Must(t, sshPassed)
}

func sshHostKeys(t *testing.T, o sshOperator) {
	key := "ssh_key_path: " + o.Lab.SSHKey() + "\n"
	o.configure(t, key+"ssh_host_key_checking: strict", sshNode2)
	o.try(t, "").MustFail(t, "host key unknown", "--accept-host-key 10.77.0.12")

	o.configure(t, key, sshNode2)
	for setting, says := range map[string]string{
		"StrictHostKeyChecking yes": "StrictHostKeyChecking", "ProxyCommand connect %h": "dialled directly",
	} {
		o.WriteFile(t, "home/.ssh/config", setting+"\n")
		o.try(t, "").MustFail(t, "host key unknown", says)
	}

	o.configure(t, key+"ssh_host_key_checking: strict", sshNode2)
	public := harness.ReadFile(t, o.Lab.Host(2).Path("ssh_host_ed25519_key.pub"))
	o.WriteFile(t, "home/.ssh/known_hosts", "10.77.0.12 "+public)
	o.try(t, "").Must(t, sshPassed)

	o.Lab.Host(2).Rekey(t)
	o.configure(t, key, sshNode2)
	o.try(t, "").MustFail(t, "host key changed", "known_hosts:1", "--accept-host-key 10.77.0.12")
	o.try(t, "", "--accept-host-key", "10.77.0.12").Must(t, sshPassed)
	o.configure(t, key+"ssh_host_key_checking: off", sshNode2)
	o.try(t, "").Must(t, sshPassed)
}

func sshBootingHost(t *testing.T, o sshOperator) {
	host := o.Lab.Host(1)
	host.Stop(t)
	o.configure(t, "ssh_key_path: "+o.Lab.SSHKey(), sshNode1)
	waiting := o.Start(t, "preflight", "--ssh-wait", "5m")
	waiting.AwaitOutput(t, "Waiting up to 5m0s for 10.77.0.11: timed out")
	host.Start(t)
	waiting.Wait(t).Must(t, sshPassed)
}
