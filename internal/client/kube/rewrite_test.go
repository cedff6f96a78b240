package kube

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"rke/internal/tools/retry"
)

func testRewriteFailure(t *testing.T, c *Client) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	// The name sorts after a full page.
	for i := range pageSize {
		create(t, c.api.CoreV1().Secrets("default").Create, &corev1.Secret{ObjectMeta: named(fmt.Sprint("a", i))})
	}
	create(t, c.api.CoreV1().Secrets("default").Create, &corev1.Secret{ObjectMeta: named("frozen")})
	check(t, c.Rewrite(ctx, []string{"*.*", "absent.example.com"}))
	secrets := must(metadata.NewForConfig(c.config)).Resource(corev1.SchemeGroupVersion.WithResource("secrets"))
	check(t, touch(ctx, secrets.Namespace("default"), "deleted"))

	admission := c.api.AdmissionregistrationV1()
	rule := admissionv1.RuleWithOperations{Operations: []admissionv1.OperationType{admissionv1.Update},
		Rule: admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}}}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: named("freeze")}
	policy.Spec.MatchConstraints = &admissionv1.MatchResources{
		ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: rule}},
	}
	policy.Spec.Validations = []admissionv1.Validation{{Expression: "object.metadata.name != 'frozen'"}}
	create(t, admission.ValidatingAdmissionPolicies().Create, policy)
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: named("freeze")}
	binding.Spec.PolicyName = "freeze"
	binding.Spec.ValidationActions = []admissionv1.ValidationAction{admissionv1.Deny}
	create(t, admission.ValidatingAdmissionPolicyBindings().Create, binding)
	err := retry.Until(ctx, 200*time.Millisecond, func() error {
		if err := c.Rewrite(ctx, []string{"secrets"}); err != nil {
			return retry.Fatal(err)
		}
		return errors.New("the policy never took effect")
	})
	wantError(t, err, "rewriting secrets: default/frozen", "freeze")
	check(t, c.Rewrite(ctx, []string{"configmaps", "*.apps"}))
}

func TestAListCarriesOnAfterCompaction(t *testing.T) {
	var asked []string
	list := func(_ context.Context, options metav1.ListOptions) (*corev1.SecretList, error) {
		asked = append(asked, options.Continue)
		switch options.Continue {
		case "":
			return &corev1.SecretList{ListMeta: metav1.ListMeta{Continue: "stale"}}, nil
		case "stale":
			expired := apierrors.NewResourceExpired("compacted")
			expired.ErrStatus.Continue = "fresh"
			return nil, expired
		}
		return &corev1.SecretList{}, nil
	}
	check(t, eachPage(t.Context(), list, metav1.ListOptions{}, func(*corev1.SecretList) error { return nil }))
	wantList(t, asked, "", "stale", "fresh")
}
