package main

import (
	"context"
	"fmt"
	"net/url"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

type image struct {
	ID       string
	RepoTags []string
	Size     uint64
}

func (i image) forKubelet() *cri.Image {
	return &cri.Image{Id: i.ID, RepoTags: i.RepoTags, Size: i.Size}
}

func (s *server) ImageStatus(ctx context.Context, req *cri.ImageStatusRequest) (*cri.ImageStatusResponse, error) {
	var found image
	if err := s.docker.call(ctx, "GET /images/"+req.Image.Image+"/json", nil, &found); err != nil {
		return &cri.ImageStatusResponse{}, absentIsFine(err)
	}
	return &cri.ImageStatusResponse{Image: found.forKubelet()}, nil
}

// PullImage leaves an image that is present as it is.
func (s *server) PullImage(ctx context.Context, req *cri.PullImageRequest) (*cri.PullImageResponse, error) {
	var found image
	inspect := "GET /images/" + req.Image.Image + "/json"
	if s.docker.call(ctx, inspect, nil, &found) != nil {
		var progress []byte
		pull := "POST /images/create?fromImage=" + url.QueryEscape(req.Image.Image)
		if err := s.docker.call(ctx, pull, nil, &progress); err != nil {
			return nil, err
		}
		if err := s.docker.call(ctx, inspect, nil, &found); err != nil {
			return nil, fmt.Errorf("%w after this pull: %s", err, progress)
		}
	}
	return &cri.PullImageResponse{ImageRef: found.ID}, nil
}

func (s *server) ListImages(ctx context.Context, _ *cri.ListImagesRequest) (*cri.ListImagesResponse, error) {
	var found []image
	reply := &cri.ListImagesResponse{}
	err := s.docker.call(ctx, "GET /images/json", nil, &found)
	for _, i := range found {
		reply.Images = append(reply.Images, i.forKubelet())
	}
	return reply, err
}

func (s *server) ImageFsInfo(context.Context, *cri.ImageFsInfoRequest) (*cri.ImageFsInfoResponse, error) {
	return &cri.ImageFsInfoResponse{ImageFilesystems: []*cri.FilesystemUsage{{
		Timestamp: time.Now().UnixNano(), FsId: &cri.FilesystemIdentifier{Mountpoint: "/var/lib/docker"},
		UsedBytes: &cri.UInt64Value{}, InodesUsed: &cri.UInt64Value{},
	}}}, nil
}
