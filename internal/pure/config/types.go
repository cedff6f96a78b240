// Package config reads, defaults and validates cluster.yml, and knows which versions and images go together.
//
// The yaml tags are the keys of cluster.yml and the json tags are their names in the state file.
// The tag rke:"secret" marks a value that may come from a file or a variable and that Redacted drops;
// rke:"private" marks a block that may hold such values anywhere inside, and rke:"values" one that is Helm's.
package config

// Cluster is the whole of cluster.yml.
type Cluster struct {
	ClusterName       string `yaml:"cluster_name" json:"clusterName,omitempty"`
	KubernetesVersion string `yaml:"kubernetes_version" json:"kubernetesVersion,omitempty"`
	APIEndpoint       string `yaml:"api_endpoint" json:"apiEndpoint,omitempty"` // host or host:port
	APIVirtualIP      string `yaml:"api_virtual_ip" json:"apiVirtualIp,omitempty"`
	PrefixPath        string `yaml:"prefix_path" json:"prefixPath,omitempty"`
	Nodes             []Node `yaml:"nodes" json:"nodes,omitempty"`

	SSHKeyPath          string  `yaml:"ssh_key_path" json:"sshKeyPath,omitempty"`
	SSHCertPath         string  `yaml:"ssh_cert_path" json:"sshCertPath,omitempty"`
	SSHAgentAuth        bool    `yaml:"ssh_agent_auth" json:"sshAgentAuth,omitempty"`
	SSHHostKeyChecking  string  `yaml:"ssh_host_key_checking" json:"sshHostKeyChecking,omitempty"`
	BastionHost         Bastion `yaml:"bastion_host" json:"bastionHost,omitzero"`
	IgnoreDockerVersion bool    `yaml:"ignore_docker_version" json:"ignoreDockerVersion,omitempty"`

	PrivateRegistries []PrivateRegistry `yaml:"private_registries" json:"privateRegistries,omitempty"`
	SystemImages      SystemImages      `yaml:"system_images" json:"systemImages,omitzero"`
	Authentication    Authentication    `yaml:"authentication" json:"authentication,omitzero"`
	Authorization     Authorization     `yaml:"authorization" json:"authorization,omitzero"`
	Certificates      Certificates      `yaml:"certificates" json:"certificates,omitzero"`
	Services          Services          `yaml:"services" json:"services,omitzero"`
	CloudProvider     CloudProvider     `yaml:"cloud_provider" json:"cloudProvider,omitzero"`
	UpgradeStrategy   UpgradeStrategy   `yaml:"upgrade_strategy" json:"upgradeStrategy,omitzero"`
	Files             []File            `yaml:"files" json:"files,omitempty"`
	ExposeMetrics     bool              `yaml:"expose_metrics" json:"exposeMetrics,omitempty"`

	Network       Network    `yaml:"network" json:"network,omitzero"`
	DNS           DNS        `yaml:"dns" json:"dns,omitzero"`
	Ingress       Ingress    `yaml:"ingress" json:"ingress,omitzero"`
	Monitoring    Monitoring `yaml:"monitoring" json:"monitoring,omitzero"`
	Addons        string     `yaml:"addons" json:"addons,omitempty" rke:"secret"`
	AddonsInclude []string   `yaml:"addons_include" json:"addonsInclude,omitempty"`
	Charts        []Chart    `yaml:"charts" json:"charts,omitempty"`
	// AddonJobTimeout is in seconds, and 0 if the file is silent.
	AddonJobTimeout int `yaml:"addon_job_timeout" json:"addonJobTimeout,omitempty"`

	RotateEncryptionKey bool                `yaml:"rotate_encryption_key" json:"rotateEncryptionKey,omitempty"`
	RotateCertificates  *RotateCertificates `yaml:"rotate_certificates" json:"rotateCertificates,omitempty"`

	// Read so that old files load; each draws a message when set.
	Restore          Restore `yaml:"restore" json:"restore,omitzero"`
	WinPrefixPath    string  `yaml:"win_prefix_path" json:"winPrefixPath,omitempty"`
	EnableCRIDockerd *bool   `yaml:"enable_cri_dockerd" json:"enableCriDockerd,omitempty"`

	StreamAddress string `yaml:"cri_dockerd_stream_server_address" json:"criDockerdStreamServerAddress,omitempty"`
	StreamPort    string `yaml:"cri_dockerd_stream_server_port" json:"criDockerdStreamServerPort,omitempty"`

	// Ignored is nil unless the file has unknown keys.
	Ignored *Ignored `yaml:"-" json:"-" rke:"private"`
}

// The roles of a node.
const (
	RoleEtcd         = "etcd"
	RoleControlPlane = "controlplane"
	RoleWorker       = "worker"
)

// Node is one host. Port, User and SSHKeyPath stay empty when the file is silent, so that ~/.ssh/config can speak.
type Node struct {
	Address          string            `yaml:"address" json:"address,omitempty"`
	Port             string            `yaml:"port" json:"port,omitempty"`
	InternalAddress  string            `yaml:"internal_address" json:"internalAddress,omitempty"`
	HostnameOverride string            `yaml:"hostname_override" json:"hostnameOverride,omitempty"`
	User             string            `yaml:"user" json:"user,omitempty"`
	Role             []string          `yaml:"role" json:"role,omitempty"`
	DockerSocket     string            `yaml:"docker_socket" json:"dockerSocket,omitempty"`
	SSHKey           string            `yaml:"ssh_key" json:"sshKey,omitempty" rke:"secret"`
	SSHKeyPath       string            `yaml:"ssh_key_path" json:"sshKeyPath,omitempty"`
	SSHCert          string            `yaml:"ssh_cert" json:"sshCert,omitempty" rke:"secret"`
	SSHCertPath      string            `yaml:"ssh_cert_path" json:"sshCertPath,omitempty"`
	SSHAgentAuth     bool              `yaml:"ssh_agent_auth" json:"sshAgentAuth,omitempty"`
	Labels           map[string]string `yaml:"labels" json:"labels,omitempty"`
	Taints           []Taint           `yaml:"taints" json:"taints,omitempty"`
	Kubelet          NodeKubelet       `yaml:"kubelet" json:"kubelet,omitzero"`
	NodeName         string            `yaml:"nodeName" json:"nodeName,omitempty"` // Rancher's own; unused
}

// Taint is a taint on a node.
type Taint struct {
	Key       string `yaml:"key" json:"key,omitempty"`
	Value     string `yaml:"value" json:"value,omitempty"`
	Effect    string `yaml:"effect" json:"effect,omitempty"`
	TimeAdded string `yaml:"timeAdded" json:"timeAdded,omitempty"` // unused
}

// The values of ssh_host_key_checking.
const (
	HostKeyStrict    = "strict"
	HostKeyAcceptNew = "accept-new"
	HostKeyOff       = "off"
)

// Bastion is a jump host, in use when Address is set. Like a Node's, its Port, User and SSHKeyPath may be empty.
type Bastion struct {
	Address            string `yaml:"address" json:"address,omitempty"`
	Port               string `yaml:"port" json:"port,omitempty"`
	User               string `yaml:"user" json:"user,omitempty"`
	SSHKey             string `yaml:"ssh_key" json:"sshKey,omitempty" rke:"secret"`
	SSHKeyPath         string `yaml:"ssh_key_path" json:"sshKeyPath,omitempty"`
	SSHCert            string `yaml:"ssh_cert" json:"sshCert,omitempty" rke:"secret"`
	SSHCertPath        string `yaml:"ssh_cert_path" json:"sshCertPath,omitempty"`
	SSHAgentAuth       bool   `yaml:"ssh_agent_auth" json:"sshAgentAuth,omitempty"`
	IgnoreProxyEnvVars bool   `yaml:"ignore_proxy_env_vars" json:"ignoreProxyEnvVars,omitempty"`
}

// PrivateRegistry is a login, a mirror of every image, or both.
type PrivateRegistry struct {
	URL                 string         `yaml:"url" json:"url,omitempty"` // host[:port][/path], without a scheme
	User                string         `yaml:"user" json:"user,omitempty" rke:"secret"`
	Password            string         `yaml:"password" json:"password,omitempty" rke:"secret"`
	IsDefault           bool           `yaml:"is_default" json:"isDefault,omitempty"`
	ECRCredentialPlugin map[string]any `yaml:"ecr_credential_plugin" json:"ecrCredentialPlugin,omitempty" rke:"private"`
}

// Authentication says how the API server identifies clients.
type Authentication struct {
	Strategy string   `yaml:"strategy" json:"strategy,omitempty"`
	SANs     []string `yaml:"sans" json:"sans,omitempty"`
	Webhook  *Webhook `yaml:"webhook" json:"webhook,omitempty"` // not nil if and only if webhook authentication is on
}

// Webhook is token authentication by a remote service.
type Webhook struct {
	// ConfigFile is the file's content. Empty means Rancher's kube-api-auth.
	ConfigFile   string `yaml:"config_file" json:"configFile,omitempty" rke:"secret"`
	CacheTimeout string `yaml:"cache_timeout" json:"cacheTimeout,omitempty"`
}

// The values of authorization.mode.
const (
	AuthorizationRBAC = "rbac"
	AuthorizationNone = "none"
)

// Authorization says how the API server decides what a client may do.
type Authorization struct {
	Mode    string            `yaml:"mode" json:"mode,omitempty"`
	Options map[string]string `yaml:"options" json:"options,omitempty"` // unused
}

// Certificates chooses the layout of a new cluster's keys.
type Certificates struct {
	SingleCA bool `yaml:"single_ca" json:"singleCa,omitempty"`
}

// RotateCertificates turns `up` into `cert rotate`.
type RotateCertificates struct {
	CACertificates bool     `yaml:"cacertificates" json:"caCertificates,omitempty"`
	Services       []string `yaml:"services" json:"services,omitempty"`
}

// Restore is a block that only Rancher's server used.
type Restore struct {
	Restore      bool   `yaml:"restore" json:"restore,omitempty"`
	SnapshotName string `yaml:"snapshot_name" json:"snapshotName,omitempty"`
}

// UpgradeStrategy bounds how many nodes restart at once.
type UpgradeStrategy struct {
	MaxUnavailableWorker       string `yaml:"max_unavailable_worker" json:"maxUnavailableWorker,omitempty"`
	MaxUnavailableControlPlane string `yaml:"max_unavailable_controlplane" json:"maxUnavailableControlplane,omitempty"`
	SoakTime                   string `yaml:"soak_time" json:"soakTime,omitempty"`

	Drain          bool           `yaml:"drain" json:"drain,omitempty"`
	NodeDrainInput NodeDrainInput `yaml:"node_drain_input" json:"nodeDrainInput,omitzero"`
}

// NodeDrainInput holds the options of a drain. Loading fills every field.
type NodeDrainInput struct {
	Force            bool `yaml:"force" json:"force,omitempty"`
	IgnoreDaemonSets bool `yaml:"ignore_daemonsets" json:"ignoreDaemonSets,omitempty"`
	DeleteLocalData  bool `yaml:"delete_local_data" json:"deleteLocalData,omitempty"`
	GracePeriod      int  `yaml:"grace_period" json:"gracePeriod,omitempty"` // seconds; -1 is the pod's own
	Timeout          int  `yaml:"timeout" json:"timeout,omitempty"`          // seconds
}

// CloudProvider names an external cloud controller and holds its config file.
// The provider blocks keep the keys of cluster.yml: sections such as "global", and scalars inside them.
type CloudProvider struct {
	Name string `yaml:"name" json:"name,omitempty"`

	UseInstanceMetadataHostname bool `yaml:"useInstanceMetadataHostname" json:"useInstanceMetadataHostname,omitempty"`

	AWS       map[string]any `yaml:"awsCloudProvider" json:"awsCloudProvider,omitempty" rke:"private"`
	Azure     map[string]any `yaml:"azureCloudProvider" json:"azureCloudProvider,omitempty" rke:"private"`
	OpenStack map[string]any `yaml:"openstackCloudProvider" json:"openstackCloudProvider,omitempty" rke:"private"`
	VSphere   map[string]any `yaml:"vsphereCloudProvider" json:"vsphereCloudProvider,omitempty" rke:"private"`
	Harvester map[string]any `yaml:"harvesterCloudProvider" json:"harvesterCloudProvider,omitempty" rke:"private"`
	// Custom is the config file's content.
	Custom string `yaml:"customCloudProvider" json:"customCloudProvider,omitempty" rke:"secret"`
}

// SystemImages pins images. Read the outcome from Cluster.Images, not from here.
type SystemImages struct {
	Etcd                  string `yaml:"etcd" json:"etcd,omitempty"`
	KubeAPIServer         string `yaml:"kube_apiserver" json:"kubeApiserver,omitempty"`
	KubeControllerManager string `yaml:"kube_controller_manager" json:"kubeControllerManager,omitempty"`
	KubeScheduler         string `yaml:"kube_scheduler" json:"kubeScheduler,omitempty"`
	KubeProxy             string `yaml:"kube_proxy" json:"kubeProxy,omitempty"`
	Kubelet               string `yaml:"kubelet" json:"kubelet,omitempty"`
	Helper                string `yaml:"helper" json:"helper,omitempty"`
	NginxProxy            string `yaml:"nginx_proxy" json:"nginxProxy,omitempty"`
	PodInfraContainer     string `yaml:"pod_infra_container" json:"podInfraContainer,omitempty"`
	CoreDNS               string `yaml:"coredns" json:"coredns,omitempty"`
	NodeLocal             string `yaml:"nodelocal" json:"nodelocal,omitempty"`
	MetricsServer         string `yaml:"metrics_server" json:"metricsServer,omitempty"`
	Flannel               string `yaml:"flannel" json:"flannel,omitempty"`
	CNIPlugins            string `yaml:"cni_plugins" json:"cniPlugins,omitempty"`
	KubeRouter            string `yaml:"kube_router" json:"kubeRouter,omitempty"`
	CalicoNode            string `yaml:"calico_node" json:"calicoNode,omitempty"`
	CalicoCNI             string `yaml:"calico_cni" json:"calicoCni,omitempty"`
	CalicoControllers     string `yaml:"calico_controllers" json:"calicoControllers,omitempty"`
	CanalNode             string `yaml:"canal_node" json:"canalNode,omitempty"`
	CanalCNI              string `yaml:"canal_cni" json:"canalCni,omitempty"`
	CanalControllers      string `yaml:"canal_controllers" json:"canalControllers,omitempty"`
	CanalFlannel          string `yaml:"canal_flannel" json:"canalFlannel,omitempty"`
	Traefik               string `yaml:"traefik" json:"traefik,omitempty"`
	Ingress               string `yaml:"ingress" json:"ingress,omitempty"`
	IngressWebhook        string `yaml:"ingress_webhook" json:"ingressWebhook,omitempty"`

	// RKE1 images that nothing runs now.
	Kubernetes                string `yaml:"kubernetes" json:"kubernetes,omitempty"`
	Alpine                    string `yaml:"alpine" json:"alpine,omitempty"`
	CertDownloader            string `yaml:"cert_downloader" json:"certDownloader,omitempty"`
	KubernetesServicesSidecar string `yaml:"kubernetes_services_sidecar" json:"kubernetesServicesSidecar,omitempty"`
	CoreDNSAutoscaler         string `yaml:"coredns_autoscaler" json:"corednsAutoscaler,omitempty"`
	KubeDNS                   string `yaml:"kubedns" json:"kubedns,omitempty"`
	DNSMasq                   string `yaml:"dnsmasq" json:"dnsmasq,omitempty"`
	KubeDNSSidecar            string `yaml:"kubedns_sidecar" json:"kubednsSidecar,omitempty"`
	KubeDNSAutoscaler         string `yaml:"kubedns_autoscaler" json:"kubednsAutoscaler,omitempty"`
	FlannelCNI                string `yaml:"flannel_cni" json:"flannelCni,omitempty"`
	CalicoCtl                 string `yaml:"calico_ctl" json:"calicoCtl,omitempty"`
	CalicoFlexVol             string `yaml:"calico_flexvol" json:"calicoFlexVol,omitempty"`
	CanalFlexVol              string `yaml:"canal_flexvol" json:"canalFlexVol,omitempty"`
	WeaveNode                 string `yaml:"weave_node" json:"weaveNode,omitempty"`
	WeaveCNI                  string `yaml:"weave_cni" json:"weaveCni,omitempty"`
	IngressBackend            string `yaml:"ingress_backend" json:"ingressBackend,omitempty"`
	WindowsPodInfraContainer  string `yaml:"windows_pod_infra_container" json:"windowsPodInfraContainer,omitempty"`
	ACICNIDeploy              string `yaml:"aci_cni_deploy_container" json:"aciCniDeployContainer,omitempty"`
	ACIHost                   string `yaml:"aci_host_container" json:"aciHostContainer,omitempty"`
	ACIOpflex                 string `yaml:"aci_opflex_container" json:"aciOpflexContainer,omitempty"`
	ACIMcast                  string `yaml:"aci_mcast_container" json:"aciMcastContainer,omitempty"`
	ACIOVS                    string `yaml:"aci_ovs_container" json:"aciOvsContainer,omitempty"`
	ACIController             string `yaml:"aci_controller_container" json:"aciControllerContainer,omitempty"`
	ACIGBPServer              string `yaml:"aci_gbp_server_container" json:"aciGbpServerContainer,omitempty"`
	ACIOpflexServer           string `yaml:"aci_opflex_server_container" json:"aciOpflexServerContainer,omitempty"`
}
