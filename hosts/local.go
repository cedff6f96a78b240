package hosts

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"strings"
)

const localAddress = "localhost"

// Local is this machine, reached without SSH. DOCKER_HOST, if set, beats socket.
func Local(socket string) *Host {
	return &Host{socket: cmp.Or(os.Getenv("DOCKER_HOST"), "unix://"+cmp.Or(socket, defaultDockerSocket))}
}

func dialLocal(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, network, address)
	if err != nil && ctx.Err() == nil {
		return nil, targetClosed(localAddress, address, err.Error(), err)
	}
	return conn, err
}

func dialLocalDocker(ctx context.Context, dockerHost string) (net.Conn, error) {
	network, address, _ := strings.Cut(dockerHost, "://")
	if network != "unix" && (network != "tcp" || os.Getenv("DOCKER_TLS_VERIFY") != "") {
		return nil, &Error{Address: localAddress, Cause: BadSettings,
			Detail: "DOCKER_HOST must be unix://PATH, or tcp://HOST:PORT without TLS",
			Remedy: "unset it to use this machine's Docker"}
	}
	conn, err := (&net.Dialer{}).DialContext(ctx, network, address)
	switch {
	case err == nil || ctx.Err() != nil:
		return conn, err
	case errors.Is(err, fs.ErrPermission):
		return nil, &Error{Address: localAddress, Cause: DockerDenied, Detail: err.Error(), Err: err,
			Remedy: "join the docker group, or run as root"}
	default:
		return nil, &Error{Address: localAddress, Cause: DockerAbsent, Detail: err.Error(), Err: err,
			Remedy: startDocker}
	}
}
