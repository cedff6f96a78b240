package observe

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

func withManifestAt(t *testing.T, serve http.HandlerFunc) *Observer {
	server := httptest.NewServer(serve)
	t.Cleanup(server.Close)
	o, _ := behindDeadLinks(t)
	o.World.Config.AddonsInclude = []string{server.URL + "/addon.yaml"}
	return o
}

func TestManifestsAreDownloadedOnlyToCompareThem(t *testing.T) {
	var downloads atomic.Int32
	o := withManifestAt(t, func(http.ResponseWriter, *http.Request) { downloads.Add(1) })
	o.API(t.Context())
	ended, end := context.WithCancel(t.Context())
	end()
	if _ = o.AddonHealth(ended); downloads.Load() != 0 {
		t.Fatal("a reading of Nodes or of health downloaded a manifest")
	}
	o.CompareAddons()
	if o.World.API.Known {
		t.Error("add-ons that were never compared pass for known")
	}
	o.API(t.Context())
	if o.API(t.Context()); downloads.Load() != 1 {
		t.Errorf("%d downloads, want 1", downloads.Load())
	}
}

func TestAnInterruptEndsADownload(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	o := withManifestAt(t, func(_ http.ResponseWriter, request *http.Request) {
		interrupt()
		<-request.Context().Done()
	})
	o.CompareAddons()
	if _, err := o.API(ctx)(t.Context()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
