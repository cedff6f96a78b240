package config

import (
	"crypto/tls"
	"crypto/x509"
	"math"
	"path"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// byKey gives each service under its key in the file.
func (s *Services) byKey() map[string]*Service {
	return map[string]*Service{
		"etcd": &s.Etcd.Service, "kube-api": &s.KubeAPI.Service, "kube-controller": &s.KubeController.Service,
		"scheduler": &s.Scheduler.Service, "kubelet": &s.Kubelet.Service, "kubeproxy": &s.KubeProxy.Service,
	}
}

var sharedDirectory = regexp.MustCompile(`^/(|bin|boot|dev|etc|home|lib|mnt|opt|opt/rke|proc|root|run|sbin|srv|sys|` +
	`tmp|usr|var|var/log|var/lib(/(containerd|docker|etcd|kubelet|rancher))?)$`)

func (r *reader) checkServices(at place, c *Cluster) {
	services := c.Services.byKey()
	for _, name := range sortedKeys(services) {
		here, s := at.key(name), services[name]
		checkFlagNames(r, here.key("extra_args"), s.ExtraArgs)
		checkFlagNames(r, here.key("extra_args_array"), s.ExtraArgsArray)
		r.checkEnv(here.key("extra_env"), s.ExtraEnv)
		for i, bind := range s.ExtraBinds {
			r.checkBind(here.key("extra_binds").item(i), bind)
		}
	}
	r.checkEtcd(at.key("etcd"), &c.Services.Etcd)
	r.checkEtcdFlags(at.key("etcd"), c.Services.Etcd.Service, flagsOf(at, c, "etcd"))
	r.checkKubeAPI(at.key("kube-api"), &c.Services.KubeAPI)
	r.checkHostPath(at.at("containerd.root"), &c.Services.Containerd.Root)
	if sharedDirectory.MatchString(c.Services.Containerd.Root) {
		r.fail(at.at("containerd.root"),
			"must be a directory of its own, such as /data/rke-containerd: `rke remove` empties it")
	}
	if proxy := c.Services.KubeProxy; !proxy.Runs() && !reflect.ValueOf(proxy.Service).IsZero() {
		r.warn(at.at("kubeproxy.enabled"), "is false, so the other keys of kubeproxy have no effect")
	}
	r.checkEnv(at.at("containerd.extra_env"), c.Services.Containerd.ExtraEnv)
	r.checkKubelet(at.key("kubelet"), &c.Services.Kubelet, flagsOf(at, c, "kubelet"))
}

func (r *reader) checkKubelet(at place, kubelet *Kubelet, flags flagUses) {
	if kubelet.ClusterDomain != "" && !isHostName(kubelet.ClusterDomain) {
		r.fail(at.key("cluster_domain"), "%s is not a domain name such as cluster.local", quote(kubelet.ClusterDomain))
	}
	root := flags.last("root-dir")
	r.checkHostPath(root.at, &root.value)
	r.checkRuntimeFlags(at.key("extra_args"), kubelet.ExtraArgs)
}

const (
	ownCgroupDriver = "has no effect: the kubelet uses the driver of each host's Docker; remove the key"
	otherRuntime    = "takes the kubelet away from the containerd that rke runs; " +
		"delete it, unless you run that runtime on every host"
)

func (r *reader) checkRuntimeFlags(at place, args map[string]string) {
	if args["cgroup-driver"] != "" {
		r.warn(at.key("cgroup-driver"), "%s", ownCgroupDriver)
	}
	for _, flag := range []string{"container-runtime-endpoint", "image-service-endpoint"} {
		if socket := args[flag]; strings.Contains(socket, "docker") {
			r.warn(at.key(flag), "has no effect: %s", noCRIDockerd)
			delete(args, flag)
		} else if socket != "" {
			r.warn(at.key(flag), "%s", otherRuntime)
		}
	}
}

// checkKubeletPaths finds a directory for the kubelet that /proc/mounts spells with an escape.
func checkKubeletPaths(root place, c *Cluster, report reporter) {
	dir := flagsOf(root.key("services"), c, "kubelet").last("root-dir")
	if dir.value == "" {
		dir = flagUse{value: c.PrefixPath, at: root.key("prefix_path")}
	}
	if strings.ContainsAny(dir.value, ` \`) {
		report(dir.at, "%s has a space or a backslash, with which the kubelet cannot recognise its own mounts; "+
			"a new cluster needs a path without", quote(dir.value))
	}
}

func (r *reader) checkEtcd(at place, etcd *Etcd) {
	r.checkBetween(at.key("uid"), etcd.UID, 0, math.MaxInt32)
	r.checkBetween(at.key("gid"), etcd.GID, 0, math.MaxInt32)
	if (etcd.UID == 0) != (etcd.GID == 0) {
		r.warn(at, "uid and gid count only when both are set, so etcd runs as root")
		etcd.UID, etcd.GID = 0, 0
	}
	r.checkExternalEtcd(at, etcd)
	if backup := etcd.BackupConfig; backup != nil {
		r.checkBackup(at.key("backup_config"), backup)
		if etcd.Creation != "" || etcd.Retention != "" {
			r.warn(at.key("backup_config"),
				"replaces services.etcd.creation and retention, which have no effect beside it")
		}
	} else {
		r.checkDuration(at.key("creation"), etcd.Creation, time.Second)
		r.checkDuration(at.key("retention"), etcd.Retention, time.Second)
	}
	r.checkPEM(at, etcd)
}

func (r *reader) checkExternalEtcd(at place, etcd *Etcd) {
	for i, address := range etcd.ExternalURLs {
		if !isWebURL(address) || strings.ContainsAny(address, ",@") {
			r.fail(at.key("external_urls").item(i), "expected one URL such as https://etcd1.example.com:2379")
		}
	}
	settings := map[string]string{"ca_cert": etcd.CACert, "cert": etcd.Cert, "key": etcd.Key, "path": etcd.Path}
	for _, key := range sortedKeys(settings) {
		switch external := len(etcd.ExternalURLs) > 0; {
		case external && settings[key] == "":
			r.fail(at.key(key), "is needed with external_urls")
		case !external && settings[key] != "":
			r.warn(at.key(key), "has no effect without external_urls")
		}
	}
}

func (r *reader) checkBackup(at place, backup *BackupConfig) {
	// The product of the first two must fit a time.Duration.
	r.checkBetween(at.key("interval_hours"), backup.IntervalHours, 1, 24*366)
	r.checkBetween(at.key("retention"), backup.Retention, 1, 2_000_000/max(backup.IntervalHours, 12))
	r.checkBetween(at.key("timeout"), backup.Timeout, 1, secondsInADay)
	r.checkEncryptTo(at.key("encrypt_to"), backup.EncryptTo)
	if backup.Enabled != nil && !*backup.Enabled && backup.IntervalHours != 0 && backup.Retention != 0 {
		r.warn(at.key("enabled"), "as in RKE1, snapshots go on while interval_hours and retention are set; "+
			"stop them with services.etcd.snapshot: false")
	}
	s3 := backup.S3BackupConfig
	if s3 == nil || *s3 == (S3BackupConfig{}) {
		backup.S3BackupConfig = nil
		return
	}
	at = at.key("s3backupconfig")
	if s3.BucketName == "" || strings.ContainsAny(s3.BucketName, "/ \t\n") {
		r.fail(at.key("bucket_name"), "expected the bucket's bare name; a path inside it goes in folder")
	}
	if s3.Endpoint = strings.TrimSuffix(strings.TrimPrefix(s3.Endpoint, "https://"), "/"); !isEndpoint(s3.Endpoint) {
		r.fail(at.key("endpoint"), "expected a host or host:port that speaks HTTPS, such as s3.amazonaws.com")
	}
	if (s3.AccessKey == "") != (s3.SecretKey == "") {
		r.warn(at, "has only one of access_key and secret_key; set both, or neither for the hosts' instance role")
	}
}

// checkPEM skips what is still to come from a file or a variable; ReadSecrets calls it again.
func (r *reader) checkPEM(at place, etcd *Etcd) {
	certificate := func(at place, text string) {
		if text != "" && !isReference(text) && !x509.NewCertPool().AppendCertsFromPEM([]byte(text)) {
			r.fail(at, "is not a PEM certificate; give the text itself, or {from_file: PATH}")
		}
	}
	if backup := etcd.BackupConfig; backup != nil && backup.S3BackupConfig != nil {
		certificate(at.at("backup_config.s3backupconfig.custom_ca"), backup.S3BackupConfig.CustomCA)
	}
	if len(etcd.ExternalURLs) == 0 {
		return
	}
	certificate(at.key("ca_cert"), etcd.CACert)
	if etcd.Cert != "" && etcd.Key != "" && !isReference(etcd.Cert+etcd.Key) {
		if _, err := tls.X509KeyPair([]byte(etcd.Cert), []byte(etcd.Key)); err != nil {
			r.fail(at.key("cert"),
				"cert and key are not a matching PEM pair; give the text itself, or {from_file: PATH}")
		}
	}
}

func (r *reader) checkKubeAPI(at place, api *KubeAPI) {
	if ports := api.ServiceNodePortRange; ports != "" && !isPortRange(ports) {
		r.fail(at.key("service_node_port_range"), "%s is not a range of ports such as 30000-32767", quote(ports))
	}
	r.checkChoice(at.key("pod_security_configuration"), &api.PodSecurityConfiguration,
		PodSecurityPrivileged, PodSecurityBaseline, PodSecurityRestricted)
	for _, block := range []struct{ name, settings, warning string }{
		{"event_rate_limit", "configuration", "has no effect without `enabled: true` beside it"},
		{"secrets_encryption_config", "custom_config",
			"counts only for a new cluster without `enabled: true` beside it; a running one keeps what it has"},
	} {
		if here := at.key(block.name); here.key(block.settings).written() && !here.key("enabled").written() {
			r.warn(here.key(block.settings), "%s", block.warning)
		}
	}
	at, audit := at.at("audit_log.configuration"), &api.AuditLog.Configuration
	r.checkChoice(at.key("format"), &audit.Format, "json", "legacy")
	r.checkBetween(at.key("max_age"), audit.MaxAge, 0, math.MaxInt32)
	r.checkBetween(at.key("max_backup"), audit.MaxBackup, 0, math.MaxInt32)
	r.checkBetween(at.key("max_size"), audit.MaxSize, 0, math.MaxInt32)
	if audit.Path != "" && audit.Path != "-" && (!path.IsAbs(audit.Path) || hasControl(audit.Path)) {
		r.fail(at.key("path"), "%s must be an absolute path, or - for the container's log", quote(audit.Path))
	}
}

func isPortRange(text string) bool {
	first, last, _ := strings.Cut(text, "-")
	low, errLow := strconv.ParseUint(first, 10, 16)
	high, errHigh := strconv.ParseUint(last, 10, 16)
	return errLow == nil && errHigh == nil && low <= high
}

// checkWithoutKubeProxy takes a resolved Cluster.
func (r *reader) checkWithoutKubeProxy(at place, c *Cluster) {
	if !c.Services.KubeProxy.Runs() && c.Network.Plugin != PluginNone {
		r.fail(at.key("enabled"), "no Service would work, since the network plugin, %s, needs kube-proxy; "+
			"turn it off only with `plugin: none` and a network that replaces it", c.Network.Plugin)
	}
}
