package config

import "testing"

const (
	podSecurityHead = "name: PodSecurity, configuration: {apiVersion: pod-security.admission.config.k8s.io/v1, " +
		"kind: PodSecurityConfiguration, "
	encryptionHead = "secrets_encryption_config: {enabled: true, custom_config: "
)

func auditPolicy(policy string) string {
	return "audit_log: {enabled: true, configuration: {policy: " + policy + "}}"
}

func admissionPlugin(keys string) string {
	return "admission_configuration: {plugins: [{" + keys + "}]}"
}

func encryptionKey(keys string) string {
	return encryptionHead + "{resources: [{resources: [secrets], providers: [{aescbc: {keys: [{" + keys + "}]}}]}]}}"
}

func TestDocumentsOfTheAPIServer(t *testing.T) {
	for _, test := range [][2]string{
		{auditPolicy("{rules: [{level: Everything}]}"), `policy.rules[0].level: Unsupported value: "Everything"`},
		{auditPolicy("{rules: [{level: None, omitStages: [Begun]}]}"), "rules[0].omitStages[0]"},
		{auditPolicy("{rules: [{level: None, verbs: get}]}"), "wrong type"},
		{auditPolicy("{apiVersion: audit.k8s.io/v1beta1, rules: [{level: None}]}"), "write audit.k8s.io/v1"},
		{auditPolicy("{kind: Policy}"), "no list of rules"},
		{"admission_configuration: {plugins: oops}", "plugins: must be a list"},
		{"admission_configuration: {plugins: [oops]}", "wrong type"},
		{"admission_configuration: {plugin: []}", `did you mean "plugins"?`},
		{"admission_configuration: {kind: Admission}", "must be AdmissionConfiguration"},
		{admissionPlugin(podSecurityHead + "defaults: {enforce: strict}}"), "configuration.defaults.enforce"},
		{admissionPlugin("name: PodSecurty, configuration: {defaults: {}}"), `did you mean "PodSecurity"`},
		{admissionPlugin("name: PodSecurity, configuration: {defaults: {}}"), "not a PodSecurityConfiguration"},
		{"event_rate_limit: {enabled: true, configuration: {limits: [{type: Server, qps: 5}]}}", "burst above zero"},
		{"event_rate_limit: {enabled: true, configuration: {limit: a}}", "no list of limits"},
		{"event_rate_limit: {enabled: true}, " + admissionPlugin("name: EventRateLimit, configuration: {}"), "kind"},
		{encryptionHead + "{kind: EncryptionConfiguration}}", "custom_config: it has no resources"},
		{encryptionKey("name: a, secret: hunter2"), "custom_config: resources[0]"},
		{encryptionKey("secret: {from_env: KEY}"), "custom_config: resources[0]"},

		{auditPolicy("{rules: [{level: None, verbs: [get], comment: a}]}"), ""},
		{auditPolicy("{rules: [{level: Unread}]}") + ", extra_args: {audit-policy-file: /a}", ""},
		{admissionPlugin(podSecurityHead + "defaults: {enforce: baseline}}"), ""},
		{admissionPlugin("name: PodSecurity, path: /a"), ""},
		{admissionPlugin("name: EventRateLimit, configuration: {limits: []}"), ""}, // the plugin is off
		{"event_rate_limit: {enabled: true, configuration: {limits: [{type: User, qps: 5, burst: 9}]}}", ""},
		{encryptionKey("name: a, secret: {from_env: KEY}"), ""},
		{encryptionHead + "{resources: [{resources: [{from_env: NAME}], providers: [{identity: {}}]}]}}", ""},
	} {
		text, want := "kubernetes_version: 1.34\nservices: {kube-api: {"+test[0]+"}}", test[1]
		_, report := Parse([]byte(oneNode + text))
		if want == "" && report.Errors != nil || want != "" && !mentions(report.Errors, 3, want) ||
			mentions(report.Errors, 3, "hunter2") || report.Lenient().Errors != nil {
			t.Errorf("%s\nwant %q, got %v", text, want, report)
		}
	}
}

func TestWebhookFileIsAKubeconfig(t *testing.T) {
	const webhook = oneNode + "authentication: {strategy: x509|webhook, webhook: {config_file: "
	_, report := Parse([]byte(webhook + "/etc/hunter2.yaml}}"))
	if !mentions(report.Errors, 2, "not a kubeconfig") || mentions(report.Errors, 2, "hunter2") {
		t.Errorf("got %v", report)
	}
	clean(t, webhook+`"clusters: [{name: a, cluster: {server: 'https://a'}}]"}}`)
	clean(t, webhook+"{from_file: absent}}}")
}
