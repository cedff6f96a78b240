package fleet

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"rke/internal/client/addons"
	"rke/internal/client/charts"
	"rke/internal/client/etcd"
	"rke/internal/client/kube"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/pki"
	"rke/services"
)

// localAPI is the same on every control plane host.
const localAPI = "127.0.0.1:6443"

// Clients reach etcd and the API with one set of keys. They are safe for concurrent use.
type Clients struct {
	Kube   *kube.Client
	Addons *addons.Client
	Charts *charts.Client
	APITLS *tls.Config

	fleet    *Fleet
	identity string
	etcdTLS  *tls.Config

	mu    sync.Mutex
	etcds map[[2]string]*etcd.Client // by the host asked through, and URL
}

// routes is what running steps need to know of the world as it changes.
type routes struct {
	apiHosts  []string
	downNodes map[string]bool
}

// Clients returns those of the present keys, or nil if the cluster has none.
func (f *Fleet) Clients() *Clients {
	if len(f.clients) == 0 {
		return nil
	}
	return f.clients[len(f.clients)-1]
}

// UseKeys pins the record's SSH host keys, and makes new clients if its other keys have changed.
func (f *Fleet) UseKeys(r record.Record) (err error) {
	f.learnSecrets(r)
	if f.pin(r.HostKeys); !r.Exists() {
		return nil
	}
	kubeCA, etcdCA := r.Keys.Authority(pki.KubeCA), r.Keys.Authority(pki.EtcdCA)
	identity := kubeCA.Trust() + kubeCA.Signer.Cert + etcdCA.Trust() + etcdCA.Signer.Cert + r.Keys.Admin.Cert +
		f.skew.String()
	skew := f.skew
	now := func() time.Time { return time.Now().Add(skew) }
	if present := f.Clients(); present != nil && present.identity == identity {
		return nil
	}
	c := &Clients{fleet: f, identity: identity, etcds: map[[2]string]*etcd.Client{}}
	if c.APITLS, err = r.Keys.APIClient(now()); err != nil {
		return err
	}
	if c.etcdTLS, err = r.Keys.EtcdClient(now()); err != nil && !f.file.ExternalEtcd() {
		return err
	}
	if c.APITLS.Time = now; c.etcdTLS != nil {
		c.etcdTLS.Time = now
	}
	if c.Kube, err = kube.Open(f.dialAPI, "https://"+localAPI, c.APITLS); err != nil {
		return err
	}
	if c.Addons, err = addons.NewClient(c.Kube.REST()); err != nil {
		return err
	}
	c.Addons.Ignore = func(node string) bool { return f.routes.Load().downNodes[node] }
	c.Addons.Redact = f.Redact
	c.Charts = &charts.Client{REST: c.Kube.REST(), Workloads: c.Addons}
	f.clients = append(f.clients, c)
	return nil
}

// UseClock has the clients go by a clock that is so far ahead of this machine's, and reports whether that is news.
func (f *Fleet) UseClock(skew time.Duration, r record.Record) (bool, error) {
	if (skew - f.skew).Abs() < time.Minute {
		return false, nil
	}
	f.skew = skew
	return true, f.UseKeys(r)
}

// Route tells running steps where the API is served now.
func (f *Fleet) Route(w *plan.World) {
	r := &routes{downNodes: w.DownNodes()}
	for _, h := range w.APIHosts() {
		r.apiHosts = append(r.apiHosts, h.Node.Address)
	}
	f.routes.Store(r)
}

// dialAPI reaches whichever API server answers, so that a step outlives the restart of one.
func (f *Fleet) dialAPI(ctx context.Context, _, _ string) (net.Conn, error) {
	err := errors.New("no API server is ready")
	for _, address := range f.routes.Load().apiHosts {
		var conn net.Conn
		if conn, err = f.Get(address).Dial(ctx, "tcp", localAPI); err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// OpenAPI returns a client of the host's own API server.
func (r *Remote) OpenAPI(identity *tls.Config) (*kube.Client, error) {
	return kube.Open(r.Dial, "https://"+localAPI, identity)
}

// OwnEtcd returns a client of the member that runs on a host, at whatever address it listens.
func (c *Clients) OwnEtcd(node config.Node, member machine.Instance) (*etcd.Client, error) {
	return c.Etcd(node.Address, services.LocalClientURLOf(member.Container, node))
}

// Etcd returns a client of the member at url, reached through the host at address via.
func (c *Clients) Etcd(via, url string) (*etcd.Client, error) {
	through := c.fleet.Get(via)
	if through == nil {
		return nil, errors.New("no host is within reach to ask etcd at " + url)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	key := [2]string{via, url}
	if c.etcds[key] == nil {
		client, err := etcd.Open(through.Dial, url, c.etcdTLS)
		if err != nil {
			return nil, err
		}
		c.etcds[key] = client
	}
	return c.etcds[key], nil
}

// EtcdOn returns a client of a host's member. If SSH to it is down, another host is the way.
func (f *Fleet) EtcdOn(w *plan.World, h *plan.Host) (*etcd.Client, error) {
	if h == nil {
		return nil, errors.New("no healthy etcd member is within reach")
	}
	if !h.Seen() {
		for _, other := range w.Hosts {
			if other.Usable() && plan.EtcdOrControlPlane(other.Node) {
				return f.Clients().Etcd(other.Node.Address, services.ClientURL(h.Node))
			}
		}
	}
	return f.Clients().OwnEtcd(h.Node, h.Instances[machine.Etcd])
}

func (c *Clients) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, client := range c.etcds {
		_ = client.Close()
	}
	_ = c.Kube.Close()
}
