package services

import (
	"slices"
	"testing"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

func TestAgentVersionSurvivesItsFileName(t *testing.T) {
	const version = "v2.0.0+local/1"
	disk := machine.Disk{Agents: []string{AgentPath(version)[len(agentDir)+1:], "rke-copy of%it"}}
	if got := AgentVersionOn(disk, machine.Instance{}); got != version {
		t.Errorf("got %q", got)
	}
}

func TestRKE1sAgentGetsTheBucket(t *testing.T) {
	c, _ := config.Parse([]byte(`
nodes: [{address: 192.0.2.1, user: u, role: [etcd]}]
services: {etcd: {backup_config: {interval_hours: 6, retention: 4, s3backupconfig:
  {endpoint: s3.example.com, bucket_name: b, folder: f, access_key: id, secret_key: key}}}}`))
	agent, err := node{Input: Input{Cluster: c, Node: c.Nodes[0], RKE1AgentImage: "tools"}}.rke1Agent()
	if err != nil {
		t.Fatal(err)
	}
	for _, arg := range []string{
		"--endpoints=127.0.0.1:2379", "--creation=6h0m0s", "--retention=24h0m0s",
		"--s3-backup=true", "--s3-endpoint=s3.example.com", "--s3-bucketName=b", "--s3-folder=f",
	} {
		if !slices.Contains(agent.Container.Args, arg) {
			t.Errorf("%s is not among %q", arg, agent.Container.Args)
		}
	}
	if want := []string{"S3_ACCESS_KEY=aWQ=", "S3_SECRET_KEY=a2V5"}; !slices.Equal(agent.Container.Env, want) {
		t.Errorf("its environment is %q", agent.Container.Env)
	}
}
