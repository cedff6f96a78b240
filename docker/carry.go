package docker

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/image"

	"rke/internal/pure/machine"
)

// Stock reads the host's images, all but their total size, and finds its programs. containerd is that program's path.
func (e *Engine) Stock(ctx context.Context, containerd string) (stock machine.Stock, err error) {
	listed, err := e.api.ImageList(ctx, image.ListOptions{})
	if err != nil {
		return stock, fmt.Errorf("listing images: %w", err)
	}
	stock.Images = imagesByName(listed)
	err = e.runScript(ctx, "looking for the host's programs", programsScript(containerd, &stock))
	return stock, err
}

func programsScript(containerd string, stock *machine.Stock) script {
	paths := map[string]*string{"ctr": &stock.Ctr, "docker": &stock.Docker, "iscsiadm": &stock.ISCSIAdm}
	return script{
		name: "programs", uses: []string{"shims"}, access: readFiles,
		args: []string{path.Dir(containerd), "ctr", "docker", "iscsiadm"},
		onLine: func(name, found string, _ *bufio.Reader) error {
			if program := paths[name]; program != nil {
				*program = found
			}
			return nil
		},
	}
}

func imagesByName(listed []image.Summary) (images []machine.Image) {
	for _, summary := range listed {
		for _, name := range slices.Concat(summary.RepoTags, summary.RepoDigests) {
			named, err := reference.ParseDockerRef(name)
			if err != nil {
				continue // <none>
			}
			ofRepository := func(digest string) bool { return strings.HasPrefix(Normalize(digest), named.Name()+"@") }
			images = append(images, machine.Image{
				Name: named.String(), ID: summary.ID, Bytes: summary.Size,
				OnlyHere: !slices.ContainsFunc(summary.RepoDigests, ofRepository),
			})
		}
	}
	slices.SortFunc(images, func(a, b machine.Image) int { return cmp.Compare(a.Name, b.Name) })
	return slices.Compact(images)
}

// ImageBytes is the room that the host's images take, with shared layers counted once.
func (e *Engine) ImageBytes(ctx context.Context) (int64, error) {
	usage, err := e.api.DiskUsage(ctx, types.DiskUsageOptions{Types: []types.DiskUsageObject{types.ImageObject}})
	if err != nil {
		return 0, fmt.Errorf("measuring images: %w", err)
	}
	return usage.LayersSize, nil
}

// CopyImage streams an image from Docker, at socket, into the pods' containerd. It never leaves the host.
func (e *Engine) CopyImage(ctx context.Context, stock machine.Stock, socket, name string) error {
	if !stock.CanCopy() {
		return fmt.Errorf("cannot copy %s: install the ctr and docker programs on the host", name)
	}
	return e.runScript(ctx, "copying "+name, script{
		name: "copy-image", access: everything,
		args: []string{stock.Docker, cmp.Or(socket, defaultSocket), stock.Ctr, machine.RuntimeSocket, name},
	})
}
