package config

// removal lists names that stop a component from starting, from one minor on.
type removal struct {
	minor   int    // 0: before any supported release
	service string // "": every Kubernetes component
	within  string // the flag whose value holds the names, or "" if they are flags
	names   string // separated by white space; a final * matches any ending
}

func removals() []removal {
	const plugins = "enable-admission-plugins"
	list := []removal{
		{0, "", "", "logtostderr"},
		{0, "kube-api", "", "insecure-port kubelet-https service-account-api-audiences enable-swagger-ui"},
		{0, "kube-api", plugins, "PodSecurityPolicy PodPreset Initializers"},
		{0, "kube-controller", "", "pod-eviction-timeout experimental-cluster-signing-duration"},
		{
			0, "kubelet", "",
			"allow-privileged network-plugin container-runtime image-pull-progress-deadline dynamic-config-dir",
		},
		{30, "kubelet", "", "azure-container-registry-config"},
		{30, "kube-api", plugins, "SecurityContextDeny"},
		{31, "kube-api", "", "cloud-provider-gce-lb-src-cidrs cloud-provider-gce-l7lb-src-cidrs"},
		{31, "kube-api", plugins, "PersistentVolumeLabel"},
		{31, "kube-controller", "",
			"horizontal-pod-autoscaler-upscale-delay horizontal-pod-autoscaler-downscale-delay " +
				"volume-host-cidr-denylist volume-host-allow-local-loopback cloud-provider-gce-lb-src-cidrs"},
		{31, "kubelet", "", "keep-terminated-pod-volumes iptables-masquerade-bit iptables-drop-bit"},
		{31, "kubeproxy", "", "proxy-port-range"},
		{33, "kube-api", "", "cloud-provider cloud-config"},
		{34, "kubelet", "", "cloud-config register-schedulable"},
		{35, "kubelet", "", "pod-infra-container-image"},
		{37, "kube-controller", "", "concurrent-service-syncs"},
		{37, "kubelet", "",
			"containerd containerd-namespace application-metrics-count-limit boot-id-file container-hints " +
				"enable-load-reader event-storage-age-limit event-storage-event-limit global-housekeeping-interval " +
				"log-cadvisor-usage machine-id-file storage-driver-*"},
		{6, "etcd", "", "enable-v2 experimental-enable-v2v3 proxy proxy-*"},
		{7, "etcd", "", "discovery discovery-proxy experimental-*"},
	}
	// The API server also refuses to turn off a plugin that it does not know.
	for _, rm := range list {
		if rm.within == plugins {
			rm.within = "disable-admission-plugins"
			list = append(list, rm)
		}
	}
	return append(list, removedGates()...)
}

// removedGates lists feature gates by the first minor without them.
func removedGates() []removal {
	gone := func(minor int, names string) removal {
		return removal{minor: minor, within: "feature-gates", names: names}
	}
	return []removal{
		gone(0, `CSIMigration EphemeralContainers IPv6DualStack MountPropagation TTLAfterFinished
			VolumeSnapshotDataSource`),
		gone(28, `AdvancedAuditing CSIMigrationGCE CSIStorageCapacity DelegateFSGroupToCSIDriver DevicePlugins
			DisableAcceleratorUsageMetrics DryRun EndpointSliceTerminatingCondition KubeletCredentialProviders
			MixedProtocolLBService NetworkPolicyStatus PodHasNetworkCondition PodSecurity ServiceIPStaticSubrange
			ServiceInternalTrafficPolicy UserNamespacesStatelessPodsSupport WindowsHostProcessContainers`),
		gone(29, `CSIMigrationvSphere CronJobTimeZone DownwardAPIHugePages GRPCContainerProbe
			JobMutableNodeSchedulingDirectives JobTrackingWithFinalizers LegacyServiceAccountTokenNoAutoGeneration
			MultiCIDRRangeAllocator OpenAPIV3 ProbeTerminationGracePeriod RetroactiveDefaultStorageClass SeccompDefault
			TopologyManager`),
		gone(30, `APISelfSubjectReview CSIMigrationAzureFile ExpandedDNSConfig ExperimentalHostUserNamespaceDefaulting
			IPTablesOwnershipCleanup KubeletPodResources KubeletPodResourcesGetAllocatable
			LegacyServiceAccountTokenTracking MinimizeIPTablesRestore ProxyTerminatingEndpoints RemoveSelfLink
			SecurityContextDeny`),
		gone(31, `APIPriorityAndFairness CSIMigrationRBD CSINodeExpandSecret ConsistentHTTPGetHandlers
			CustomResourceValidationExpressions DefaultHostNetworkHostPortsInPodTemplates InTreePluginAWSUnregister
			InTreePluginAzureDiskUnregister InTreePluginAzureFileUnregister InTreePluginGCEUnregister
			InTreePluginOpenStackUnregister InTreePluginRBDUnregister InTreePluginvSphereUnregister JobReadyPods
			ReadWriteOncePod ServiceNodePortStaticSubrange SkipReadOnlyValidationGCE`),
		gone(32, `CloudDualStackNodeIPs DRAControlPlaneController HPAContainerMetrics KMSv2 KMSv2KDF
			LegacyServiceAccountTokenCleanUp MinDomainsInPodTopologySpread NewVolumeManagerReconstruction
			NodeOutOfServiceVolumeDetach PodHostIPs ServerSideApply ServerSideFieldValidation StableLoadBalancerNodeSet
			ValidatingAdmissionPolicy ZeroLimitedNominalConcurrencyShares`),
		gone(33, `APIListChunking AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint AppArmor AppArmorFields
			CPUManager DisableCloudProviders DisableKubeletCloudCredentialProviders EfficientWatchResumption
			JobPodFailurePolicy KubeProxyDrainingTerminatingNodes PDBUnhealthyPodEvictionPolicy
			PersistentVolumeLastPhaseTransitionTime RemainingItemCount VolumeCapacityPriority WatchBookmark`),
		gone(34, `DevicePluginCDIDevices ElasticIndexedJob LegacySidecarContainers PodDisruptionConditions
			StatefulSetStartOrdinal`),
		gone(35, `AllowServiceLBStatusOnNonLB ComponentSLIs CronJobsScheduledAnnotation LoadBalancerIPMode PodIndexLabel
			ProbeHostPodSecurityStandards SizeMemoryBackedVolumes StatefulSetAutoDeletePVC StrictCostEnforcementForVAP
			StrictCostEnforcementForWebhooks UserNamespacesPodSecurityStandards`),
		gone(36, `CSIMigrationPortworx HonorPVReclaimPolicy InPlacePodVerticalScalingAllocatedStatus
			InTreePluginPortworxUnregister MemoryManager ServiceTrafficDistribution StructuredAuthorizationConfiguration
			TopologyAwareHints WatchFromStorageWithoutResourceVersion`),
		gone(37, `APIServerTracing AnonymousAuthConfigurableEndpoints AnyVolumeDataSource AuthorizeNodeWithSelectors
			AuthorizeWithSelectors BtreeWatchCache ConsistentListFromCache GangScheduling JobBackoffLimitPerIndex
			JobPodReplacementPolicy JobSuccessPolicy LogarithmicScaleDown OrderedNamespaceDeletion
			PodLifecycleSleepAction PodLifecycleSleepActionAllowZero PreventStaticPodAPIReferences
			RelaxedDNSSearchValidation ResilientWatchCacheInitialization RetryGenerateName SchedulerQueueingHints
			SidecarContainers StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf
			StructuredAuthenticationConfiguration WorkloadAwarePreemption`),
	}
}
