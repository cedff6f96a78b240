//go:build bench && linux

package bench

import (
	"testing"
	"time"

	"rke/test/harness"
)

// BenchmarkFailure times an `up` that cannot work, from its start to its exit, with the default --ssh-wait.
func BenchmarkFailure(b *testing.B) {
	const goal = 3 * time.Second
	lab := harness.NewLab(b, 1)
	c := lab.Workspace(b)
	lab.Host(1).Shell(b, `useradd -m -p '*' plain; cp -r /home/rke/.ssh /home/plain/`)
	for _, fault := range []struct{ name, node, says string }{
		{"RefusedLogin", "user: nobody", "login refused"},
		{"ForbiddenDockerSocket", "user: plain", "not allowed on the Docker socket"},
		{"AbsentDockerSocket", "user: rke, docker_socket: /run/none.sock", "Docker is stopped or absent"},
	} {
		b.Run(fault.name, func(b *testing.B) {
			c.WriteFile(b, "cluster.yml", "ssh_key_path: "+lab.SSHKey()+
				"\nnodes: [{address: 10.77.0.11, role: [etcd, controlplane, worker], "+fault.node+"}]\n")
			for b.Loop() {
				if result := harness.Run(b, c.Command("up")).MustFail(b, fault.says); result.Took > goal {
					b.Errorf("it took %s, and the goal is %s", result.Took, goal)
				}
			}
		})
	}
}
