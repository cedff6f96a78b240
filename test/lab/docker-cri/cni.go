package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const (
	pluginsDir = "/opt/cni/bin"
	resultsDir = "/var/lib/cri-dockerd/sandbox" // the CNI result of each connected sandbox
)

type network struct {
	Name, CNIVersion string
	Plugins          []object
}

func loadNetwork() (network, error) {
	var n network
	files, err := filepath.Glob("/etc/cni/net.d/*.conflist")
	if err != nil || len(files) == 0 {
		return n, errors.New("cni config uninitialized")
	}
	content, err := os.ReadFile(files[0])
	if err != nil {
		return n, err
	}
	err = json.Unmarshal(content, &n)
	return n, err
}

func connect(ctx context.Context, sandbox details) error {
	n, err := loadNetwork()
	if err != nil {
		return err
	}
	var result json.RawMessage
	for _, plugin := range n.Plugins {
		if result, err = n.invoke(ctx, "ADD", plugin, sandbox, result); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(resultsDir, sandbox.ID), result, 0o600)
}

func disconnect(ctx context.Context, sandbox details) error {
	result, err := resultOf(sandbox)
	if result == nil {
		return err
	}
	n, err := loadNetwork()
	if err != nil {
		return err
	}
	for _, plugin := range slices.Backward(n.Plugins) {
		if _, err := n.invoke(ctx, "DEL", plugin, sandbox, nil); err != nil {
			return err
		}
	}
	return os.RemoveAll(filepath.Join(resultsDir, sandbox.ID))
}

func (n network) invoke(
	ctx context.Context, verb string, plugin object, sandbox details, previous json.RawMessage,
) ([]byte, error) {
	ports := []object{}
	for _, port := range sandbox.record.Ports {
		if port.HostPort != 0 {
			protocol := strings.ToLower(port.Protocol.String())
			ports = append(ports, object{
				"hostPort": port.HostPort, "containerPort": port.ContainerPort, "protocol": protocol,
			})
		}
	}
	plugin["name"], plugin["cniVersion"], plugin["runtimeConfig"] = n.Name, n.CNIVersion, object{"portMappings": ports}
	if previous != nil {
		plugin["prevResult"] = previous
	}
	input, err := json.Marshal(plugin)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, filepath.Join(pluginsDir, fmt.Sprint(plugin["type"])))
	cmd.Stdin = bytes.NewReader(input)
	cmd.Env = append(os.Environ(),
		"CNI_COMMAND="+verb, "CNI_CONTAINERID="+sandbox.ID, "CNI_IFNAME=eth0", "CNI_PATH="+pluginsDir)
	if sandbox.State.Pid != 0 {
		cmd.Env = append(cmd.Env, fmt.Sprintf("CNI_NETNS=/proc/%d/ns/net", sandbox.State.Pid))
	}
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", cmd.Path, verb, err, output)
	}
	return output, nil
}

// resultOf is nil for a sandbox that is not connected.
func resultOf(sandbox details) ([]byte, error) {
	result, err := os.ReadFile(filepath.Join(resultsDir, sandbox.ID))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return result, err
}

func addressOf(sandbox details) (string, error) {
	content, err := resultOf(sandbox)
	if content == nil {
		return "", err
	}
	var result struct{ IPs []struct{ Address string } }
	if err := json.Unmarshal(content, &result); err != nil || len(result.IPs) == 0 {
		return "", err
	}
	address, _, _ := strings.Cut(result.IPs[0].Address, "/")
	return address, nil
}
