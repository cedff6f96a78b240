package config

// The providers of the other add-ons. kube-dns can only be kept where it already runs.
const (
	ProviderNone            = "none"
	DNSCoreDNS              = "coredns"
	DNSKubeDNS              = "kube-dns"
	MonitoringMetricsServer = "metrics-server"
	IngressTraefik          = "traefik"
	IngressNginx            = "nginx"
)

// The values of ingress.network_mode.
const (
	NetworkModeHostPort    = "hostPort"
	NetworkModeHostNetwork = "hostNetwork"
	NetworkModeNone        = "none"
)

// Network is the pod network. Loading copies each provider block's iface into Options, where a key already there wins.
type Network struct {
	Plugin         string            `yaml:"plugin" json:"plugin,omitempty"`
	Options        map[string]string `yaml:"options" json:"options,omitempty"`
	MTU            int               `yaml:"mtu" json:"mtu,omitempty"`
	Manifest       string            `yaml:"manifest" json:"manifest,omitempty"`
	NodeSelector   map[string]string `yaml:"node_selector" json:"nodeSelector,omitempty"`
	Tolerations    []Toleration      `yaml:"tolerations" json:"tolerations,omitempty"`
	UpdateStrategy *UpdateStrategy   `yaml:"update_strategy" json:"updateStrategy,omitempty"`

	// EnableBrNetfilter is true if nil.
	EnableBrNetfilter      *bool             `yaml:"enable_br_netfilter" json:"enableBrNetfilter,omitempty"`
	CanalNetworkProvider   InterfaceProvider `yaml:"canal_network_provider" json:"canalNetworkProvider,omitzero"`
	FlannelNetworkProvider InterfaceProvider `yaml:"flannel_network_provider" json:"flannelNetworkProvider,omitzero"`
	CalicoNetworkProvider  CalicoProvider    `yaml:"calico_network_provider" json:"calicoNetworkProvider,omitzero"`

	Weave map[string]any `yaml:"weave_network_provider" json:"weaveNetworkProvider,omitempty" rke:"private"`
	ACI   map[string]any `yaml:"aci_network_provider" json:"aciNetworkProvider,omitempty" rke:"private"`
}

// InterfaceProvider names the interface that carries the overlay.
type InterfaceProvider struct {
	Iface string `yaml:"iface" json:"iface,omitempty"`
}

// CalicoProvider is a block that Calico's manifests stopped using.
type CalicoProvider struct {
	CloudProvider string `yaml:"cloudprovider" json:"cloudProvider,omitempty"`
}

// Toleration is a pod's toleration.
type Toleration struct {
	Key               string `yaml:"key" json:"key,omitempty"`
	Operator          string `yaml:"operator" json:"operator,omitempty"`
	Value             string `yaml:"value" json:"value,omitempty"`
	Effect            string `yaml:"effect" json:"effect,omitempty"`
	TolerationSeconds *int64 `yaml:"tolerationseconds" json:"tolerationSeconds,omitempty"`
}

// UpdateStrategy is that of a DaemonSet or a Deployment; Strategy is what Kubernetes calls type.
type UpdateStrategy struct {
	Strategy      string         `yaml:"strategy" json:"strategy,omitempty"`
	RollingUpdate map[string]any `yaml:"rollingUpdate" json:"rollingUpdate,omitempty"`
}

// DNS is the cluster's name service.
type DNS struct {
	Provider            string              `yaml:"provider" json:"provider,omitempty"`
	UpstreamNameservers []string            `yaml:"upstreamnameservers" json:"upstreamnameservers,omitempty"`
	ReverseCIDRs        []string            `yaml:"reversecidrs" json:"reversecidrs,omitempty"`
	StubDomains         map[string][]string `yaml:"stubdomains" json:"stubdomains,omitempty"`
	Hosts               map[string]string   `yaml:"hosts" json:"hosts,omitempty"` // name to IP address
	Options             map[string]string   `yaml:"options" json:"options,omitempty"`
	NodeSelector        map[string]string   `yaml:"node_selector" json:"nodeSelector,omitempty"`
	Tolerations         []Toleration        `yaml:"tolerations" json:"tolerations,omitempty"`
	UpdateStrategy      *UpdateStrategy     `yaml:"update_strategy" json:"updateStrategy,omitempty"`

	LinearAutoscalerParams Autoscaler `yaml:"linear_autoscaler_params" json:"linearAutoscalerParams,omitzero"`
	NodeLocal              NodeLocal  `yaml:"nodelocal" json:"nodelocal,omitzero"`
}

// Autoscaler sizes CoreDNS. Loading fills it if the file has no such block; a ratio or Max of 0 sets no bound.
type Autoscaler struct {
	CoresPerReplica           float64 `yaml:"cores_per_replica" json:"coresPerReplica,omitempty"`
	NodesPerReplica           float64 `yaml:"nodes_per_replica" json:"nodesPerReplica,omitempty"`
	Min                       int     `yaml:"min" json:"min,omitempty"`
	Max                       int     `yaml:"max" json:"max,omitempty"`
	PreventSinglePointFailure bool    `yaml:"prevent_single_point_failure" json:"preventSinglePointFailure,omitempty"`
}

// RunsCache reports whether rke installs the node-local cache.
func (d DNS) RunsCache() bool { return d.Provider != ProviderNone && d.NodeLocal.IPAddress != "" }

// NodeLocal is the DNS cache on each node, which pods ask when IPAddress is set.
type NodeLocal struct {
	IPAddress      string            `yaml:"ip_address" json:"ipAddress,omitempty"`
	NodeSelector   map[string]string `yaml:"node_selector" json:"nodeSelector,omitempty"`
	UpdateStrategy *UpdateStrategy   `yaml:"update_strategy" json:"updateStrategy,omitempty"`

	PriorityClassName string `yaml:"node_local_dns_priority_class_name" json:"nodeLocalDnsPriorityClassName,omitempty"`
}

// Ingress is the ingress controller.
type Ingress struct {
	Provider       string `yaml:"provider" json:"provider,omitempty"`
	Manifest       string `yaml:"manifest" json:"manifest,omitempty"`
	NetworkMode    string `yaml:"network_mode" json:"networkMode,omitempty"`
	HTTPPort       int    `yaml:"http_port" json:"httpPort,omitempty"`
	HTTPSPort      int    `yaml:"https_port" json:"httpsPort,omitempty"`
	DefaultBackend bool   `yaml:"default_backend" json:"defaultBackend,omitempty"`
	GatewayAPI     bool   `yaml:"gateway_api" json:"gatewayApi,omitempty"`

	// DefaultIngressClass is never nil after loading.
	DefaultIngressClass *bool             `yaml:"default_ingress_class" json:"defaultIngressClass,omitempty"`
	Options             map[string]string `yaml:"options" json:"options,omitempty"`
	ExtraArgs           map[string]string `yaml:"extra_args" json:"extraArgs,omitempty"`
	NodeSelector        map[string]string `yaml:"node_selector" json:"nodeSelector,omitempty"`
	DNSPolicy           string            `yaml:"dns_policy" json:"dnsPolicy,omitempty"`
	Tolerations         []Toleration      `yaml:"tolerations" json:"tolerations,omitempty"`
	UpdateStrategy      *UpdateStrategy   `yaml:"update_strategy" json:"updateStrategy,omitempty"`
	ExtraEnvs           []map[string]any  `yaml:"extra_envs" json:"extraEnvs,omitempty" rke:"private"`
	ExtraVolumes        []map[string]any  `yaml:"extra_volumes" json:"extraVolumes,omitempty"`
	ExtraVolumeMounts   []map[string]any  `yaml:"extra_volume_mounts" json:"extraVolumeMounts,omitempty"`

	PriorityClassName    string `yaml:"nginx_ingress_controller_priority_class_name" json:"nginxIngressControllerPriorityClassName,omitempty"`
	BackendPriorityClass string `yaml:"default_http_backend_priority_class_name" json:"defaultHttpBackendPriorityClassName,omitempty"`
}

// Monitoring is metrics-server.
type Monitoring struct {
	Provider       string            `yaml:"provider" json:"provider,omitempty"`
	Replicas       int               `yaml:"replicas" json:"replicas,omitempty"`
	Options        map[string]string `yaml:"options" json:"options,omitempty"`
	NodeSelector   map[string]string `yaml:"node_selector" json:"nodeSelector,omitempty"`
	Tolerations    []Toleration      `yaml:"tolerations" json:"tolerations,omitempty"`
	UpdateStrategy *UpdateStrategy   `yaml:"update_strategy" json:"updateStrategy,omitempty"`

	PriorityClassName string `yaml:"metrics_server_priority_class_name" json:"metricsServerPriorityClassName,omitempty"`
}
