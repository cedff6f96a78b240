package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"rke/internal/client/addons"
	"rke/internal/client/etcd"
	"rke/internal/client/kube"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/pki"
	"rke/services"
)

// localAPI is the same on every control plane host.
const localAPI = "127.0.0.1:6443"

// access holds the clients for etcd and the API. It is safe for concurrent use.
type access struct {
	fleet           *fleet
	identity        string
	apiTLS, etcdTLS *tls.Config
	kube            *kube.Client
	addons          *addons.Client
	// routes are shared with the access that this one replaced, whose steps may still be running.
	routes   *atomic.Pointer[routes]
	replaced *access

	mu    sync.Mutex
	etcds map[[2]string]*etcd.Client // by the host asked through, and URL
}

// routes is what running steps need to know of the world as it changes.
type routes struct {
	apiHosts  []string
	downNodes map[string]bool
}

// useKeys makes new clients if the record's keys have changed.
func (s *Session) useKeys() error {
	r := s.world.Record
	s.fleet.pin(r.HostKeys)
	if !r.Exists() {
		return nil
	}
	kubeCA, etcdCA := r.Keys.Authority(pki.KubeCA), r.Keys.Authority(pki.EtcdCA)
	identity := kubeCA.Trust() + kubeCA.Signer.Cert + etcdCA.Trust() + etcdCA.Signer.Cert + r.Keys.Admin.Cert
	if s.access != nil && s.access.identity == identity {
		return nil
	}
	a := &access{fleet: s.fleet, identity: identity, replaced: s.access, etcds: map[[2]string]*etcd.Client{}}
	if s.access != nil {
		a.routes = s.access.routes
	} else {
		a.routes = &atomic.Pointer[routes]{}
		a.routes.Store(&routes{})
	}
	var err error
	if a.apiTLS, err = r.Keys.APIClient(time.Now()); err != nil {
		return err
	}
	if a.etcdTLS, err = r.Keys.EtcdClient(time.Now()); err != nil && !s.file.ExternalEtcd() {
		return err
	}
	if a.kube, err = kube.Open(a.dialAPI, "https://"+localAPI, a.apiTLS); err != nil {
		return err
	}
	if a.addons, err = addons.NewClient(a.kube.REST()); err != nil {
		return err
	}
	a.addons.Ignore = func(node string) bool { return a.routes.Load().downNodes[node] }
	s.access = a
	return nil
}

// updateRoutes tells running steps where the API is served now.
func (s *Session) updateRoutes() {
	if s.access == nil {
		return
	}
	r := &routes{downNodes: map[string]bool{}}
	for _, h := range s.world.APIHosts() {
		r.apiHosts = append(r.apiHosts, h.Node.Address)
	}
	for _, h := range s.world.Hosts {
		if h.Departed || !h.Usable() && (!h.Skipped || !s.world.API.Nodes[h.Name()].Ready) {
			r.downNodes[h.Name()] = true
		}
	}
	for _, h := range s.world.Wanted(plan.AnyNode) {
		if h.Usable() {
			delete(r.downNodes, h.Name())
		}
	}
	s.access.routes.Store(r)
}

// dialAPI reaches whichever API server answers, so that a step outlives the restart of one.
func (a *access) dialAPI(ctx context.Context, _, _ string) (net.Conn, error) {
	err := errors.New("no API server is ready")
	for _, address := range a.routes.Load().apiHosts {
		var conn net.Conn
		if conn, err = a.fleet.get(address).Dial(ctx, "tcp", localAPI); err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// etcd returns a client of a node's member, reached through the host at address via.
func (a *access) etcd(node config.Node, via string) (*etcd.Client, error) {
	url := services.ClientURL(node)
	if via == node.Address {
		url = services.LocalClientURL(node)
	}
	through := a.fleet.get(via)
	if through == nil {
		return nil, errors.New("no host is within reach to ask etcd on " + node.Name())
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	key := [2]string{via, url}
	if a.etcds[key] == nil {
		client, err := etcd.Open(through.Dial, url, a.etcdTLS)
		if err != nil {
			return nil, err
		}
		a.etcds[key] = client
	}
	return a.etcds[key], nil
}

// etcdOn returns a client of a host's member. If SSH to it is down, another host is the way.
func (s *Session) etcdOn(h *plan.Host) (*etcd.Client, error) {
	if h == nil {
		return nil, errors.New("no healthy etcd member is within reach")
	}
	if !h.Seen() {
		for _, other := range s.world.Hosts {
			if other.Usable() && plan.Keeper(other.Node) {
				return s.access.etcd(h.Node, other.Node.Address)
			}
		}
	}
	return s.access.etcd(h.Node, h.Node.Address)
}

func (a *access) close() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, client := range a.etcds {
		_ = client.Close()
	}
	_ = a.kube.Close()
	a.replaced.close()
}
