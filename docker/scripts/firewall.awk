# Turns iptables-save's output into input for iptables-restore --noflush that deletes the cluster's rules.
# With scope "pods", only those that CNI plugins made for pods on the named networks, or with the given sandbox IDs.

function target(rule) {
  return match(rule, / -[jg] [^ ]+( |$)/) ? word(substr(rule, RSTART + 4)) : ""
}

function word(text) {
  sub(/ .*/, "", text)
  return text
}

function of_our_pod(rule,    i) {
  for (i in network) if (index(rule, "name: \\\"" network[i] "\\\" id: ")) return 1
  for (i in sandbox) if (index(rule, " id: \\\"" sandbox[i] "\\\"")) return 1
  return 0
}

function doomed(i) {
  if ((target(rule[i]) in ours) || of_our_pod(rule[i])) return 1
  if (scope != "all") return 0
  return rule[i] ~ /--comment "?(cali:|flanneld |kube-router |NodeLocal DNS Cache|allow outbound .*from pods)/ ||
    rule[i] ~ /--comment "?rule to explicitly ACCEPT traffic that comply/
}

function finish(    i, name, shared, changes) {
  for (i = 1; i <= rules; i++) {
    name = target(rule[i])
    if (of_our_pod(rule[i])) {
      if (name ~ /^CNI-/ && name !~ /^CNI-HOSTPORT-/) ours[name] = 1
    } else if (chain_of[i] == "CNI-HOSTPORT-DNAT") shared = 1
  }
  # Every user of the portmap plugin shares its CNI-HOSTPORT chains.
  for (i = 1; i <= chains && scope == "all"; i++)
    if (chain[i] ~ /^(KUBE-|FLANNEL-|cali-)/ || (!shared && chain[i] ~ /^CNI-HOSTPORT-/)) ours[chain[i]] = 1
  for (i = 1; i <= chains; i++) if (chain[i] in ours) changes = changes ":" chain[i] " - [0:0]\n"
  for (i = 1; i <= rules; i++) if (!(chain_of[i] in ours) && doomed(i)) changes = changes "-D" substr(rule[i], 3) "\n"
  for (i = 1; i <= chains; i++) if (chain[i] in ours) changes = changes "-X " chain[i] "\n"
  if (changes != "") printf "%s\n%sCOMMIT\n", table, changes
}

BEGIN { split(networks, network, " "); split(sandboxes, sandbox, " ") }
/^\*/ { table = $0; chains = rules = 0; split("", ours) }
/^:/ { chain[++chains] = substr($1, 2) }
/^-A / { rule[++rules] = $0; chain_of[rules] = $2 }
/^COMMIT/ { finish() }
