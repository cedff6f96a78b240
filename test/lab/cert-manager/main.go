//go:build ignore

// The Go module of cert-manager has its controllers, its webhook and its chart, but not the programs that start them.
// This one starts whichever it is named after. It has the self-signed and CA issuers only, and elects no leader.
// `prepare charts` compiles it under an import path that may see the module's internal packages.
package main

import (
	"context"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/cert-manager/cert-manager/internal/webhook"
	"github.com/cert-manager/cert-manager/pkg/controller"
	"github.com/cert-manager/cert-manager/pkg/controller/cainjector"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificate-shim/ingresses"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/approver"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/ca"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/selfsigned"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/issuing"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/keymanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/readiness"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/requestmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/trigger"
	_ "github.com/cert-manager/cert-manager/pkg/controller/clusterissuers"
	_ "github.com/cert-manager/cert-manager/pkg/controller/issuers"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/ca"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/selfsigned"
	"github.com/cert-manager/cert-manager/pkg/util/cmapichecker"
	"github.com/cert-manager/cert-manager/pkg/webhook/options"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func main() {
	ctrl.SetLogger(klog.Background())
	programs := map[string]func(context.Context) error{
		"controller": runControllers, "webhook": serveWebhook, "cainjector": injectCAs, "startupapicheck": checkAPI,
	}
	if err := programs[filepath.Base(os.Args[0])](ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}

func runControllers(ctx context.Context) error {
	var settings controller.ContextOptions
	settings.ClusterResourceNamespace, settings.DefaultIssuerKind = os.Getenv("POD_NAMESPACE"), "Issuer"
	settings.CertificateRequestMinimumBackoffDuration = time.Second
	settings.CertificateRequestMaximumBackoffDuration = time.Minute
	factory, err := controller.NewContextFactory(ctx, settings)
	if err != nil {
		return err
	}
	shared, err := factory.Build()
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, construct := range controller.Known() {
		each, err := construct(factory)
		if err != nil {
			return err
		}
		group.Go(func() error { return each.Run(2, ctx) })
	}
	shared.SharedInformerFactory.Start(ctx.Done())
	shared.KubeSharedInformerFactory.Start(ctx.Done())
	go func() {
		log.Fatal(http.ListenAndServe(":9403", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	}()
	return group.Wait()
}

func serveWebhook(ctx context.Context) error {
	settings, err := options.NewWebhookConfiguration()
	if err != nil {
		return err
	}
	options.AddConfigFlags(pflag.CommandLine, settings)
	pflag.CommandLine.ParseErrorsAllowlist.UnknownFlags = true
	pflag.Parse()
	server, err := webhook.NewCertManagerWebhookServer(klog.Background(), *settings)
	if err != nil {
		return err
	}
	return server.Run(ctx)
}

func injectCAs(ctx context.Context) error {
	config := ctrl.GetConfigOrDie()
	config.UserAgent = "cert-manager-cainjector" // its field manager is named after this
	// It hears of a Secret through one cache, and could miss it in another.
	uncached := &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}}}
	manager, err := ctrl.NewManager(config, ctrl.Options{Client: client.Options{Cache: uncached}})
	if err != nil {
		return err
	}
	err = cainjector.RegisterAllInjectors(ctx, manager, cainjector.SetupOptions{EnabledReconcilersFor: map[string]bool{
		cainjector.MutatingWebhookConfigurationName: true, cainjector.ValidatingWebhookConfigurationName: true,
	}})
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

func checkAPI(ctx context.Context) error {
	checker, err := cmapichecker.New(ctrl.GetConfigOrDie(), os.Getenv("POD_NAMESPACE"))
	if err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, time.Second, time.Minute, true, func(ctx context.Context) (bool, error) {
		err := checker.Check(ctx)
		log.Println("checked the API:", err)
		return err == nil, nil
	})
}
