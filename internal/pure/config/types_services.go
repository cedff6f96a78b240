package config

// Services holds the settings of the long-lived containers.
type Services struct {
	Etcd           Etcd           `yaml:"etcd" json:"etcd,omitzero"`
	KubeAPI        KubeAPI        `yaml:"kube-api" json:"kubeApi,omitzero"`
	KubeController KubeController `yaml:"kube-controller" json:"kubeController,omitzero"`
	Scheduler      Scheduler      `yaml:"scheduler" json:"scheduler,omitzero"`
	Kubelet        Kubelet        `yaml:"kubelet" json:"kubelet,omitzero"`
	KubeProxy      KubeProxy      `yaml:"kubeproxy" json:"kubeproxy,omitzero"`
	Containerd     Containerd     `yaml:"containerd" json:"containerd,omitzero"`
}

// Service holds the keys that etcd and every Kubernetes component share. Flag names have no leading dashes.
type Service struct {
	ExtraArgs      map[string]string   `yaml:"extra_args" json:"extraArgs,omitempty"`
	ExtraArgsArray map[string][]string `yaml:"extra_args_array" json:"extraArgsArray,omitempty"`
	ExtraBinds     []string            `yaml:"extra_binds" json:"extraBinds,omitempty"`
	ExtraEnv       []string            `yaml:"extra_env" json:"extraEnv,omitempty" rke:"private"`

	// Read so that old files load; each draws a message when set.
	Image             string              `yaml:"image" json:"image,omitempty"`
	WinExtraArgs      map[string]string   `yaml:"win_extra_args" json:"winExtraArgs,omitempty"`
	WinExtraArgsArray map[string][]string `yaml:"win_extra_args_array" json:"winExtraArgsArray,omitempty"`
	WinExtraBinds     []string            `yaml:"win_extra_binds" json:"winExtraBinds,omitempty"`
	WinExtraEnv       []string            `yaml:"win_extra_env" json:"winExtraEnv,omitempty" rke:"private"`
}

// Etcd is services.etcd. Read the snapshot settings through Cluster.Schedule and Cluster.S3.
type Etcd struct {
	Service      `yaml:",inline"`
	UID          int           `yaml:"uid" json:"uid,omitempty"` // UID and GID are both set or both 0
	GID          int           `yaml:"gid" json:"gid,omitempty"`
	Snapshot     *bool         `yaml:"snapshot" json:"snapshot,omitempty"`
	Creation     string        `yaml:"creation" json:"creation,omitempty"`
	Retention    string        `yaml:"retention" json:"retention,omitempty"`
	BackupConfig *BackupConfig `yaml:"backup_config" json:"backupConfig,omitempty"`
	ExternalURLs []string      `yaml:"external_urls" json:"externalUrls,omitempty"`
	CACert       string        `yaml:"ca_cert" json:"caCert,omitempty" rke:"secret"`
	Cert         string        `yaml:"cert" json:"cert,omitempty" rke:"secret"`
	Key          string        `yaml:"key" json:"key,omitempty" rke:"secret"`
	Path         string        `yaml:"path" json:"path,omitempty"`
}

// BackupConfig schedules snapshots.
type BackupConfig struct {
	Enabled        *bool           `yaml:"enabled" json:"enabled,omitempty"`
	IntervalHours  int             `yaml:"interval_hours" json:"intervalHours,omitempty"`
	Retention      int             `yaml:"retention" json:"retention,omitempty"`
	Timeout        int             `yaml:"timeout" json:"timeout,omitempty"` // seconds
	SafeTimestamp  bool            `yaml:"safe_timestamp" json:"safeTimestamp,omitempty"`
	EncryptTo      []string        `yaml:"encrypt_to" json:"encryptTo,omitempty"`
	S3BackupConfig *S3BackupConfig `yaml:"s3backupconfig" json:"s3BackupConfig,omitempty"`
}

// S3BackupConfig names a bucket for snapshots.
type S3BackupConfig struct {
	AccessKey  string `yaml:"access_key" json:"accessKey,omitempty" rke:"secret"`
	SecretKey  string `yaml:"secret_key" json:"secretKey,omitempty" rke:"secret"`
	BucketName string `yaml:"bucket_name" json:"bucketName,omitempty"`
	Region     string `yaml:"region" json:"region,omitempty"`
	Endpoint   string `yaml:"endpoint" json:"endpoint,omitempty"`
	Folder     string `yaml:"folder" json:"folder,omitempty"`
	CustomCA   string `yaml:"custom_ca" json:"customCa,omitempty" rke:"secret"`
}

// The values of pod_security_configuration.
const (
	PodSecurityPrivileged = "privileged"
	PodSecurityBaseline   = "baseline"
	PodSecurityRestricted = "restricted"
)

// KubeAPI is services.kube-api.
type KubeAPI struct {
	Service                  `yaml:",inline"`
	ServiceClusterIPRange    string `yaml:"service_cluster_ip_range" json:"serviceClusterIpRange,omitempty"`
	ServiceNodePortRange     string `yaml:"service_node_port_range" json:"serviceNodePortRange,omitempty"`
	AlwaysPullImages         bool   `yaml:"always_pull_images" json:"alwaysPullImages,omitempty"`
	PodSecurityConfiguration string `yaml:"pod_security_configuration" json:"podSecurityConfiguration,omitempty"`
	PodSecurityPolicy        bool   `yaml:"pod_security_policy" json:"podSecurityPolicy,omitempty"`
	OpenHealthChecks         bool   `yaml:"open_health_checks" json:"openHealthChecks,omitempty"`

	SecretsEncryptionConfig SecretsEncryptionConfig `yaml:"secrets_encryption_config" json:"secretsEncryptionConfig,omitzero"`
	AuditLog                AuditLog                `yaml:"audit_log" json:"auditLog,omitzero"`
	EventRateLimit          EventRateLimit          `yaml:"event_rate_limit" json:"eventRateLimit,omitzero"`

	AdmissionConfiguration map[string]any `yaml:"admission_configuration" json:"admissionConfiguration,omitempty"`
}

// SecretsEncryptionConfig turns encryption at rest on or off. With neither Enabled nor Disabled, a cluster keeps
// what it has.
type SecretsEncryptionConfig struct {
	Enabled      bool           `yaml:"enabled" json:"enabled,omitempty"`
	CustomConfig map[string]any `yaml:"custom_config" json:"customConfig,omitempty" rke:"private"`
	// Disabled is set where the file says `enabled: false`.
	Disabled bool `yaml:"-" json:"-"`
	// Implied is set where the file has the block without `enabled`, which a new cluster takes for true.
	Implied bool `yaml:"-" json:"-"`
}

// LeftOut reports whether the file says neither on nor off.
func (s SecretsEncryptionConfig) LeftOut() bool { return !s.Enabled && !s.Disabled }

// IsZero keeps Disabled from making an empty block in the state file, which would read as an edit.
func (s SecretsEncryptionConfig) IsZero() bool { return !s.Enabled && len(s.CustomConfig) == 0 }

// AuditLog is on unless the file says `enabled: false`.
type AuditLog struct {
	Enabled       bool           `yaml:"enabled" json:"enabled,omitempty"`
	Configuration AuditLogConfig `yaml:"configuration" json:"configuration,omitzero"`
}

// AuditLogConfig has every field filled by loading, Policy included.
type AuditLogConfig struct {
	MaxAge    int            `yaml:"max_age" json:"maxAge,omitempty"`
	MaxBackup int            `yaml:"max_backup" json:"maxBackup,omitempty"`
	MaxSize   int            `yaml:"max_size" json:"maxSize,omitempty"`
	Path      string         `yaml:"path" json:"path,omitempty"`
	Format    string         `yaml:"format" json:"format,omitempty"`
	Policy    map[string]any `yaml:"policy" json:"policy,omitempty"`
}

// EventRateLimit turns on the admission plugin of that name. A nil Configuration means the default limit.
type EventRateLimit struct {
	Enabled       bool           `yaml:"enabled" json:"enabled,omitempty"`
	Configuration map[string]any `yaml:"configuration" json:"configuration,omitempty"`
}

// KubeController is services.kube-controller.
type KubeController struct {
	Service     `yaml:",inline"`
	ClusterCIDR string `yaml:"cluster_cidr" json:"clusterCidr,omitempty"`
	// ServiceClusterIPRange equals kube-api's once resolved.
	ServiceClusterIPRange string `yaml:"service_cluster_ip_range" json:"serviceClusterIpRange,omitempty"`
}

// Scheduler is services.scheduler.
type Scheduler struct {
	Service `yaml:",inline"`
}

// Kubelet is services.kubelet.
type Kubelet struct {
	Service          `yaml:",inline"`
	ClusterDomain    string `yaml:"cluster_domain" json:"clusterDomain,omitempty"`
	ClusterDNSServer string `yaml:"cluster_dns_server" json:"clusterDnsServer,omitempty"`
	// Read the outcome of InfraContainerImage from Images().Pause.
	InfraContainerImage        string `yaml:"infra_container_image" json:"infraContainerImage,omitempty"`
	FailSwapOn                 bool   `yaml:"fail_swap_on" json:"failSwapOn,omitempty"`
	GenerateServingCertificate bool   `yaml:"generate_serving_certificate" json:"generateServingCertificate,omitempty"`
	VolumeTools                bool   `yaml:"volume_tools" json:"volumeTools,omitempty"`
	// Config holds fields of a KubeletConfiguration. Read the outcome for a node from KubeletOn.
	Config map[string]any `yaml:"config" json:"config,omitempty"`
}

// NodeKubelet is what one node lays over services.kubelet.
type NodeKubelet struct {
	Config     map[string]any    `yaml:"config" json:"config,omitempty"`
	ExtraArgs  map[string]string `yaml:"extra_args" json:"extraArgs,omitempty"`
	ExtraBinds []string          `yaml:"extra_binds" json:"extraBinds,omitempty"`
	ExtraEnv   []string          `yaml:"extra_env" json:"extraEnv,omitempty" rke:"private"`
}

// KubeProxy is services.kubeproxy.
type KubeProxy struct {
	Service `yaml:",inline"`
	Enabled *bool `yaml:"enabled" json:"enabled,omitempty"`
}

// Runs is true unless the file turns kube-proxy off.
func (k KubeProxy) Runs() bool { return k.Enabled == nil || *k.Enabled }

// Containerd is the runtime that runs pods.
type Containerd struct {
	Root     string   `yaml:"root" json:"root,omitempty"`
	ExtraEnv []string `yaml:"extra_env" json:"extraEnv,omitempty" rke:"private"`
}

// FlagValues gives all that extra_args and extra_args_array set a flag to, in the order of the command line.
func (s Service) FlagValues(name string) []string {
	if value, ok := s.ExtraArgs[name]; ok {
		return append([]string{value}, s.ExtraArgsArray[name]...)
	}
	return s.ExtraArgsArray[name]
}

// Flag is the last value that the user gives a flag, or empty.
func (s Service) Flag(name string) string {
	if values := s.FlagValues(name); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}
