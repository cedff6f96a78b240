apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: rke-traefik-access-rules}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    resourceRules:
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE, UPDATE], scope: "*"}
  validations:
    # An Ingress from before the policy can still be mended bit by bit, relabelled and rid of its finalizers.
    - expression: >-
        size(variables.objectIgnored) == 0 || oldObject != null && object.spec == oldObject.spec &&
        variables.objectIgnored.all(name, name in variables.oldObjectIgnored)
      reason: Forbidden
      messageExpression: >-
        'Traefik would ignore ' + variables.objectIgnored[0] + ' on this Ingress, and let in what that keeps out. ' +
        'Enforce the rule in another way and delete the annotation, or write `provider: nginx` under ingress in cluster.yml'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: rke-traefik-access-rules}
spec: {policyName: rke-traefik-access-rules, validationActions: [Deny]}
