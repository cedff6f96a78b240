package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	typeLabel   = "io.kubernetes.docker.type"
	recordLabel = "lab.record"
)

type object = map[string]any

// engine is the host's Docker.
type engine struct{ client *http.Client }

func newEngine() engine {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", "/var/run/docker.sock")
	}
	return engine{&http.Client{Transport: &http.Transport{DialContext: dial}}}
}

// call sends a request such as "GET /version". The reply goes to out: nil, *[]byte or a JSON target.
func (e engine) call(ctx context.Context, request string, in object, out any) error {
	var body []byte
	var err error
	if in != nil {
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(ctx, method, "http://docker"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := e.client.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	reply, err := io.ReadAll(resp.Body)
	switch raw, wantsRaw := out.(*[]byte); {
	case err != nil:
		return err
	case resp.StatusCode == http.StatusNotFound:
		return status.Errorf(codes.NotFound, "%s: %s", request, reply)
	case resp.StatusCode >= http.StatusBadRequest:
		return fmt.Errorf("%s: %s", request, reply)
	case wantsRaw:
		*raw = reply
	case out != nil:
		return json.Unmarshal(reply, out)
	}
	return nil
}

func absentIsFine(err error) error {
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}

// record is what the kubelet wants back about a sandbox or container; a label holds it.
type record struct {
	Pod                 *cri.PodSandboxMetadata
	Container           *cri.ContainerMetadata
	Labels, Annotations map[string]string
	Created             int64
	Namespaces          *cri.NamespaceOption
	Ports               []*cri.PortMapping
	Sandbox, LogPath    string
	Image               string
}

func (e engine) create(ctx context.Context, kind string, r record, config object) (string, error) {
	r.Created = time.Now().UnixNano()
	encoded, err := json.Marshal(r)
	if err != nil {
		return "", err
	}
	labels := map[string]string{typeLabel: kind, recordLabel: string(encoded), "io.kubernetes.container.name": "POD"}
	maps.Copy(labels, r.Labels)
	for key, value := range r.Annotations {
		labels["annotation."+key] = value
	}
	name, attempt := "POD", r.Pod.Attempt
	if r.Container != nil {
		name, attempt = r.Container.Name, r.Container.Attempt
		labels["io.kubernetes.sandbox.id"], labels["io.kubernetes.container.logpath"] = r.Sandbox, r.LogPath
	}
	config["Labels"] = labels
	name = strings.Join([]string{"k8s", name, r.Pod.Name, r.Pod.Namespace, r.Pod.Uid, strconv.Itoa(int(attempt))}, "_")
	var created struct{ ID string }
	err = e.call(ctx, "POST /containers/create?name="+name, config, &created)
	return created.ID, err
}

type summary struct {
	ID, State, ImageID string
	Labels             map[string]string
	record             record
}

// list returns the containers of one kind whose labels hold the selector, and with this ID unless it is empty.
func (e engine) list(ctx context.Context, kind, id string, selector map[string]string) ([]summary, error) {
	filter := map[string][]string{"label": {typeLabel + "=" + kind, recordLabel}}
	for key, value := range selector {
		filter["label"] = append(filter["label"], key+"="+value)
	}
	if id != "" {
		filter["id"] = []string{id}
	}
	encoded, err := json.Marshal(filter)
	if err != nil {
		return nil, err
	}
	var found []summary
	request := "GET /containers/json?all=1&filters=" + url.QueryEscape(string(encoded))
	if err := e.call(ctx, request, nil, &found); err != nil {
		return nil, err
	}
	for i := range found {
		if err := json.Unmarshal([]byte(found[i].Labels[recordLabel]), &found[i].record); err != nil {
			return nil, err
		}
	}
	return found, nil
}

type details struct {
	ID, Image, LogPath, ResolvConfPath string
	Config                             struct{ Labels map[string]string }
	State                              struct {
		Status                string
		Pid                   int
		ExitCode              int32
		StartedAt, FinishedAt time.Time
	}
	record record
}

func (e engine) inspect(ctx context.Context, id string) (details, error) {
	var d details
	if err := e.call(ctx, "GET /containers/"+id+"/json", nil, &d); err != nil {
		return d, err
	}
	err := json.Unmarshal([]byte(d.Config.Labels[recordLabel]), &d.record)
	return d, err
}

func (e engine) start(ctx context.Context, id string) (details, error) {
	if err := e.call(ctx, "POST /containers/"+id+"/start", nil, nil); err != nil {
		return details{}, err
	}
	return e.inspect(ctx, id)
}

func (e engine) stop(ctx context.Context, id string, seconds int64) error {
	return absentIsFine(e.call(ctx, fmt.Sprintf("POST /containers/%s/stop?t=%d", id, seconds), nil, nil))
}

func (e engine) remove(ctx context.Context, id string) error {
	return absentIsFine(e.call(ctx, "DELETE /containers/"+id+"?force=1&v=1", nil, nil))
}
