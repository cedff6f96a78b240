package config

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

func (r *reader) checkCluster(root place, c *Cluster) {
	if hasControl(c.ClusterName) || len(c.ClusterName) > 253 {
		r.fail(root.key("cluster_name"), "must be one line of at most 253 characters")
	}
	r.checkVersion(root.key("kubernetes_version"), c)
	if c.APIEndpoint != "" && !isEndpoint(c.APIEndpoint) {
		r.fail(root.key("api_endpoint"), "expected a host or host:port, without https:// or a path")
	}
	r.checkHostPath(root.key("prefix_path"), &c.PrefixPath)
	r.checkSSH(root, c)
	r.checkAuthentication(root.key("authentication"), &c.Authentication)
	r.checkChoice(root.at("authorization.mode"), &c.Authorization.Mode, AuthorizationRBAC, AuthorizationNone)
	if c.Authorization.Mode == AuthorizationNone {
		r.warn(root.at("authorization.mode"),
			"with none, every pod and every client that can log in may do anything; use rbac")
	}
	r.checkUpgradeStrategy(root.key("upgrade_strategy"), &c.UpgradeStrategy)
	r.checkBetween(root.key("addon_job_timeout"), c.AddonJobTimeout, 1, secondsInADay)
	for i, include := range c.AddonsInclude {
		r.checkInclude(root.key("addons_include").item(i), include)
	}
	if rotate := c.RotateCertificates; rotate != nil {
		for i := range rotate.Services {
			r.checkChoice(root.at("rotate_certificates.services").item(i), &rotate.Services[i],
				"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy")
		}
	}
}

const secondsInADay = 24 * 60 * 60

func (r *reader) checkVersion(at place, c *Cluster) {
	if c.KubernetesVersion = strings.TrimSpace(c.KubernetesVersion); c.KubernetesVersion == "" {
		return
	}
	v, hasPatch, ok := parseLoosely(c.KubernetesVersion)
	newest, supported := newestPatch(v)
	switch {
	case !ok:
		r.fail(at, "%s", notAVersion(c.KubernetesVersion))
	case !supported:
		r.fail(at, "%s", unsupported(v))
	case hasPatch && v.Patch > newest.Patch && c.SystemImages.Kubelet == "":
		r.warn(at, "the kubelet image is known to exist only up to %s; "+
			"if %s cannot be pulled, use that or pin system_images.kubelet", newest, v)
	}
}

func (r *reader) checkSSH(root place, c *Cluster) {
	if strict, ok := parseBool(c.SSHHostKeyChecking); ok { // as ssh's StrictHostKeyChecking reads them
		c.SSHHostKeyChecking = map[bool]string{true: HostKeyStrict, false: HostKeyOff}[strict]
	}
	r.checkChoice(root.key("ssh_host_key_checking"), &c.SSHHostKeyChecking, HostKeyStrict, HostKeyAcceptNew, HostKeyOff)
	at, b := root.key("bastion_host"), &c.BastionHost
	r.checkHost(at.key("address"), &b.Address)
	if b.Address != "" {
		r.checkLogin(at, &b.User, &b.Port)
	} else if b.User != "" || b.SSHKey != "" {
		r.warn(at, "has no effect without an address")
	}
}

func (r *reader) checkAuthentication(at place, a *Authentication) {
	if a.Strategy != "" {
		strategies := strings.Split(a.Strategy, "|")
		for i := range strategies {
			r.checkChoice(at.key("strategy"), &strategies[i], "x509", "webhook")
		}
		if a.Strategy = strings.Join(strategies, "|"); !slices.Contains(strategies, "x509") {
			r.fail(at.key("strategy"), "the components log in with certificates, so it must be x509 or x509|webhook")
		}
	}
	for i := range a.SANs {
		if name, wildcard := strings.CutPrefix(a.SANs[i], "*."); !wildcard || !isHostName(name) {
			r.checkHost(at.key("sans").item(i), &a.SANs[i])
		}
	}
	a.SANs = slices.DeleteFunc(a.SANs, func(name string) bool { return name == "" })
	if a.Webhook != nil {
		r.checkDuration(at.at("webhook.cache_timeout"), a.Webhook.CacheTimeout, 0)
	}
}

var countOrPercentForm = regexp.MustCompile(`^([1-9]\d{0,5}|([1-9]\d?|100)%)?$`)

func (r *reader) checkUpgradeStrategy(at place, s *UpgradeStrategy) {
	check := func(key string, limit *string) {
		if *limit = strings.ReplaceAll(*limit, " ", ""); !countOrPercentForm.MatchString(*limit) {
			r.fail(at.key(key), "%s is not a count above zero or a percentage such as 10%%", quote(*limit))
		}
	}
	check("max_unavailable_worker", &s.MaxUnavailableWorker)
	check("max_unavailable_controlplane", &s.MaxUnavailableControlPlane)
	r.checkDuration(at.key("soak_time"), s.SoakTime, 0)
	r.checkBetween(at.at("node_drain_input.grace_period"), s.NodeDrainInput.GracePeriod, -1, secondsInADay)
	r.checkBetween(at.at("node_drain_input.timeout"), s.NodeDrainInput.Timeout, 1, secondsInADay)
}

func (r *reader) checkInclude(at place, include string) {
	if strings.Contains(include, "://") && !isWebURL(include) || include == "" || hasControl(include) {
		r.fail(at, "expected the path of a file, or an http or https URL")
	}
}

func isWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && isHost(u.Hostname())
}

func (r *reader) checkCloud(at place, cloud *CloudProvider) {
	const external = "set `name: external` and install the cloud's controller manager and CSI driver; " +
		"the provider's block is still written to /etc/kubernetes/cloud-config for them"
	var blocks []string
	for _, provider := range []string{"aws", "azure", "openstack", "vsphere", "harvester", "custom"} {
		block := provider + "CloudProvider"
		if here := at.key(block); here.written() && isSet(here.value) {
			blocks = append(blocks, block)
		}
	}
	r.checkCloudSections(at, cloud)
	if len(blocks) > 1 {
		r.fail(at, "has both %s and %s; keep one", blocks[0], blocks[1])
	}
	cloud.Name, _ = matchChoice(cloud.Name,
		"external", "external-aws", "harvester", ProviderNone, "aws", "azure", "gce", "openstack", "vsphere")
	switch cloud.Name {
	case "":
		if len(blocks) > 0 {
			r.fail(at.key(blocks[0]), "needs a name beside it: %s", external)
		}
	case "external", "external-aws", "harvester":
	case ProviderNone:
		r.warn(at.key("name"), "none is read as no cloud provider; leave the block out")
		*cloud = CloudProvider{}
	case "aws", "azure", "gce", "openstack", "vsphere":
		r.fail(at.key("name"),
			"%s is an in-tree cloud provider, which Kubernetes has dropped; %s", cloud.Name, external)
	default:
		r.fail(at.key("name"), "Kubernetes has no cloud provider called %s; %s", quote(cloud.Name), external)
	}
}

// checkCloudSections warns of the sections that are not written to the cloud config file.
func (r *reader) checkCloudSections(at place, cloud *CloudProvider) {
	check := func(block string, sections map[string]any, known ...string) {
		dropUnknownKeys(r, at.key(block), sections, known...)
	}
	check("awsCloudProvider", cloud.AWS, "global", "service_override")
	check("openstackCloudProvider", cloud.OpenStack, "global", "load_balancer", "block_storage", "route", "metadata")
	check("harvesterCloudProvider", cloud.Harvester, "cloud_config")
	check("vsphereCloudProvider", cloud.VSphere, "global", "virtual_center", "workspace", "disk", "network")
	for _, section := range []string{"workspace", "disk", "network"} {
		if here := at.key("vsphereCloudProvider").key(section); here.written() && isSet(here.value) {
			r.warn(here, "has no effect: vSphere's external controller reads only global and virtual_center; "+
				"choose storage in a StorageClass")
		}
	}
}
