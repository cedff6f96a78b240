package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

const versionTimeout = 4 * time.Second

// ServerVersion asks the current server of a kubeconfig. If that fails, it says why in skipped,
// and asks the servers of the other contexts that have the same user, and so the same cluster.
func ServerVersion(ctx context.Context, kubeconfig string) (v version.Info, skipped, err error) {
	file, err := clientcmd.LoadFromFile(kubeconfig)
	if err == nil {
		err = clientcmd.ResolveLocalPaths(file)
	}
	if err != nil {
		return v, nil, err
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil {
		return v, nil, errors.New("it has no current context")
	}
	if v, skipped = askVersion(ctx, file, file.CurrentContext); skipped == nil {
		return v, nil, nil
	}
	failures := []error{errors.New("no API server answers; `rke status` shows why"), skipped}
	for _, name := range slices.Sorted(maps.Keys(file.Contexts)) {
		other := file.Contexts[name]
		if other.AuthInfo != current.AuthInfo || serverOf(file, other) == serverOf(file, current) {
			continue
		}
		if v, err = askVersion(ctx, file, name); err == nil {
			return v, skipped, nil
		}
		failures = append(failures, err)
	}
	return v, nil, errors.Join(failures...)
}

func serverOf(file *api.Config, c *api.Context) string {
	if cluster := file.Clusters[c.Cluster]; cluster != nil {
		return cluster.Server
	}
	return ""
}

func askVersion(ctx context.Context, file *api.Config, name string) (v version.Info, err error) {
	if serverOf(file, file.Contexts[name]) == "" {
		return v, fmt.Errorf("context %s has no server", name)
	}
	loader := clientcmd.NewNonInteractiveClientConfig(*file, name, &clientcmd.ConfigOverrides{}, nil)
	config, err := loader.ClientConfig()
	if err != nil {
		return v, err
	}
	if config.Proxy == nil {
		config.Proxy = http.ProxyURL(nil) // cluster traffic ignores HTTPS_PROXY
	}
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return v, err
	}
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	body, err := client.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Raw()
	if err != nil {
		return v, err
	}
	return v, json.Unmarshal(body, &v)
}
