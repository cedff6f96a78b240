package hosts

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"rke/internal/pure/config"
)

func TestRefusedLoginIsNotRetried(t *testing.T) {
	newHome(t, nil)
	s := (&server{}).start(t)
	node := s.node()
	node.User = "ubuntu"
	_, err := newDialer(t, Options{}).Connect(t.Context(), node, time.Minute)
	expect(t, err, LoginRefused, `"ubuntu"`, ssh.FingerprintSHA256(s.key.PublicKey()))
	if n := s.connections.Load(); n != 1 {
		t.Errorf("%d connections", n)
	}
}

func TestBootingHostIsAwaited(t *testing.T) {
	newHome(t, nil)
	s := (&server{}).start(t)
	s.hangUps.Store(2)
	var reasons []string
	d := newDialer(t, Options{OnWait: func(_, reason string) { reasons = append(reasons, reason) }})
	_, err := d.Connect(t.Context(), s.node(), time.Minute)
	if err != nil || len(reasons) != 1 {
		t.Errorf("got %v after waiting for %q", err, reasons)
	}
}

func TestUnreachableHosts(t *testing.T) {
	newHome(t, nil)
	s, d := (&server{}).start(t), newDialer(t, Options{})
	node := s.node()
	closed := must(net.Listen("tcp", "127.0.0.1:0"))
	must(0, closed.Close())
	_, node.Port, _ = net.SplitHostPort(closed.Addr().String())
	expect(t, reach(t, d, node), PortClosed, node.Port)
	node.Address = "no..name" // malformed, so no resolver is asked
	expect(t, reach(t, d, node), NameNotFound, "no..name")
	s.cut.Store(true)
	d.timeouts.greeting = 50 * time.Millisecond
	expect(t, reach(t, d, s.node()), TimedOut)
}

func TestDockerFailures(t *testing.T) {
	newHome(t, nil)
	for words, c := range map[string]struct {
		server *server
		want   Cause
	}{
		"AllowTcpForwarding":     {&server{noForwarding: true}, ForwardingOff},
		"does not exist":         {&server{noDocker: true, sftpStatus: 2}, DockerAbsent},
		"usermod -aG docker rke": {&server{noDocker: true, sftpStatus: 3}, DockerDenied},
		"nothing listens":        {&server{noDocker: true, sftpStatus: 4}, DockerAbsent},
		"lack permission":        {&server{noDocker: true}, DockerAbsent},
	} {
		expect(t, reach(t, newDialer(t, Options{}), c.server.start(t).node()), c.want, words)
	}
}

func TestIPv6(t *testing.T) {
	newHome(t, nil)
	expect(t, reach(t, newDialer(t, Options{}), (&server{listen: "::1"}).start(t).node()), "")
}

func TestCutLinkIsNoticedAndMended(t *testing.T) {
	newHome(t, nil)
	s, d := (&server{}).start(t), newDialer(t, Options{})
	d.timeouts.keepAlive = 200 * time.Millisecond
	host := must(d.Connect(t.Context(), s.node(), 0))
	_, err := host.Dial(t.Context(), "tcp", "127.0.0.1:6443")
	expect(t, err, TargetClosed, "6443")
	open := must(host.DialDocker(t.Context()))
	s.cut.Store(true)
	_, err = host.DialDocker(t.Context())
	expect(t, err, TunnelBroken)
	_, err = open.Read(make([]byte, 1))
	expect(t, err, TunnelBroken)
	s.cut.Store(false)
	expect(t, echo(t, host), "")
	must(0, host.Close())
	if err := echo(t, host); !errors.Is(err, net.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestARequestAfterHangUpLogsInAgain(t *testing.T) {
	newHome(t, nil)
	s := (&server{}).start(t)
	host := must(newDialer(t, Options{}).Connect(t.Context(), s.node(), 0))
	open := must(host.DialDocker(t.Context()))
	host.HangUp()
	_, err := open.Read(make([]byte, 1))
	expect(t, err, TunnelBroken)
	if expect(t, echo(t, host), ""); s.connections.Load() != 2 {
		t.Errorf("sshd saw %d connections, want 2", s.connections.Load())
	}
}

func TestASlowSessionSetupIsNotACutLink(t *testing.T) {
	newHome(t, nil)
	d := newDialer(t, Options{})
	d.timeouts.keepAlive = 20 * time.Millisecond
	s := (&server{pamIsDone: time.After(25 * d.timeouts.keepAlive)}).start(t)
	must(d.Connect(t.Context(), s.node(), 0))
}

func TestConnOutlivesADeadline(t *testing.T) {
	newHome(t, nil)
	host := must(newDialer(t, Options{}).Connect(t.Context(), (&server{}).start(t).node(), 0))
	conn, got := must(host.DialDocker(t.Context())), make([]byte, 1)
	must(0, conn.SetDeadline(time.Now().Add(time.Millisecond)))
	if _, err := conn.Read(got); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal(err)
	}
	must(0, conn.SetDeadline(time.Time{}))
	must(conn.Write([]byte("x")))
	if _, err := conn.Read(got); err != nil || got[0] != 'x' {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestBastion(t *testing.T) {
	newHome(t, nil)
	s := (&server{}).start(t)
	b := (&server{names: map[string]string{"inner": s.endpoint()}}).start(t)
	bastion := config.Bastion{Address: b.listen, Port: b.port, User: "rke", SSHKey: b.key.pem()}
	node := s.node()
	node.Address = "inner"
	crowd := func(d *Dialer) error {
		var all errgroup.Group
		for range 30 {
			all.Go(func() error { return reach(t, d, node) })
		}
		return all.Wait()
	}
	d := newDialer(t, Options{Bastion: bastion})
	expect(t, crowd(d), "")
	if keys := d.HostKeys(); len(keys) != 2 || keys[b.endpoint()] == "" {
		t.Errorf("pinned %v", keys)
	}
	bastion.User = "nobody"
	expect(t, crowd(newDialer(t, Options{Bastion: bastion})), LoginRefused, "host inner: bastion 127.0.0.1")
	if n := b.connections.Load(); n != 2 {
		t.Errorf("two runs made %d connections to the bastion", n)
	}
	node.Address = "unknown"
	expect(t, reach(t, d, node), NameNotFound, "bastion 127.0.0.1 cannot resolve unknown")
}

func TestSSHConfig(t *testing.T) {
	s := (&server{}).start(t)
	b := (&server{names: map[string]string{"web.inner": s.endpoint()}}).start(t)
	newHome(t, map[string]string{"node key": s.key.pem(), "gate": b.key.pem(),
		"config": "Match exec \"false\"\n User wrong\n???\nHost *\nInclude more*\n" +
			"Host loop\n ProxyJump pool\nHost pool\n ProxyJump loop\nHost *\n User=rke # all\n ProxyJump gate\n",
		"more": fmt.Sprintf("Host web\r\n HostName %%h.inner\r\n IdentityFile \"~/.ssh/node key\"\r\n"+
			"Match host gate\n HostName 127.0.0.1\n Port %s\n IdentityFile %%d/.ssh/gate\n", b.port)})
	d := newDialer(t, Options{})
	expect(t, reach(t, d, config.Node{Address: "web"}), "")
	expect(t, reach(t, d, config.Node{Address: "web", User: "own"}), LoginRefused, `"own"`, "Match block")
	expect(t, reach(t, d, config.Node{Address: "loop"}), BadSettings, "loop")
}

func TestLocal(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "d")
	t.Setenv("DOCKER_HOST", "unix://"+socket)
	_, err := Local("").DialDocker(t.Context())
	expect(t, err, DockerAbsent, socket)
	listener := must(net.Listen("unix", socket))
	conn, err := Local("").DialDocker(t.Context())
	expect(t, err, "")
	must(0, errors.Join(conn.Close(), listener.Close()))
}

func BenchmarkRefusedLogin(b *testing.B) {
	newHome(b, nil)
	node := (&server{}).start(b).node()
	node.User = "nobody"
	for b.Loop() {
		expect(b, reach(b, newDialer(b, Options{}), node), LoginRefused)
	}
}

func BenchmarkClosedDockerSocket(b *testing.B) {
	newHome(b, nil)
	node := (&server{noDocker: true, sftpStatus: 2}).start(b).node()
	for b.Loop() {
		expect(b, reach(b, newDialer(b, Options{}), node), DockerAbsent)
	}
}

// The memory reported includes the servers' side.
func BenchmarkThousandHosts(b *testing.B) {
	newHome(b, nil)
	node := (&server{}).start(b).node()
	for b.Loop() {
		d := NewDialer(Options{})
		for range 1000 {
			must(must(d.Connect(b.Context(), node, 0)).DialDocker(b.Context()))
		}
		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		b.ReportMetric(float64(memory.HeapInuse+memory.StackInuse)/(1<<20), "MiB")
		must(0, d.Close())
	}
}
