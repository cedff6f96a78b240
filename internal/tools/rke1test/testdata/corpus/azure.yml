nodes:
  - {address: 192.0.2.1, hostname_override: SHOP-VM1, user: deploy, role: [controlplane, etcd, worker]}
cloud_provider:
  name: azure
  azureCloudProvider: {tenantId: t, subscriptionId: s, aadClientId: c, aadClientSecret: sesame}
