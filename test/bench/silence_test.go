//go:build bench

package bench

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"rke/test/harness"
)

// BenchmarkSilence times an `up` that gets no answer, with the default --ssh-wait. It needs no lab host.
func BenchmarkSilence(b *testing.B) {
	const node = "- {address: %s, port: %s, user: rke, role: [etcd, controlplane, worker]}\n"
	site := newSimulatedSite(b)
	refused := func(b *testing.B, nodes, says string) {
		site.write(b, "cluster.yml", []byte(scaleSettings+"nodes:\n"+nodes))
		for b.Loop() {
			command := exec.CommandContext(b.Context(), harness.Binary(), "up")
			command.Dir, command.Env = site.dir, []string{"HOME=" + site.dir}
			output, err := command.CombinedOutput()
			lines := strings.Split(strings.TrimSpace(string(output)), "\n")
			last := lines[len(lines)-1]
			if b.Logf("%d lines, ending in %s", len(lines), last); err == nil || !strings.Contains(last, says) {
				b.Errorf("got %v, and want a failure that ends with %q", err, says)
			}
		}
	}
	b.Run("500Hosts", func(b *testing.B) {
		var nodes strings.Builder
		for i := range 500 {
			// The kernel takes the connection, and nothing reads it.
			listener, err := net.Listen("tcp", fmt.Sprintf("127.1.%d.%d:0", i/250, i%250+1))
			harness.NoError(b, err)
			b.Cleanup(func() { _ = listener.Close() })
			address, port, _ := net.SplitHostPort(listener.Addr().String())
			line := fmt.Sprintf(node, address, port)
			if i >= controlPlaneHosts {
				line = strings.Replace(line, "etcd, controlplane, ", "", 1)
			}
			nodes.WriteString(line)
		}
		refused(b, nodes.String(), "127.1.0.1")
	})
	b.Run("HungDocker", func(b *testing.B) {
		docker := newPipeListener(b)
		server := &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/_ping" {
				<-r.Context().Done()
			}
		})}
		go func() { _ = server.Serve(docker) }()
		host := startSSHServer(b, "127.1.0.1", site.key.PublicKey(),
			func(string) (connection, error) { return docker.dial(nil) })
		refused(b, fmt.Sprintf(node, host.address, host.port), "restart Docker")
	})
}
