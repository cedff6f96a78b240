package hosts

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	diagnosisTimeout = 5 * time.Second
	startDocker      = "install and start Docker, or correct `docker_socket`"
)

// socketState is what opening a socket as a file reveals.
type socketState int

const (
	socketUnknown socketState = iota
	socketAbsent
	socketDenied
	socketPermitted
)

// explainDocker finds out why sshd declined. OpenSSH answers "open failed" whether forwarding is off, the socket
// is forbidden or nobody listens; but it is frank about TCP forwarding, and its SFTP server about files.
func (s *session) explainDocker(ctx context.Context, socket string, refusal *ssh.OpenChannelError) error {
	ctx, cancel := context.WithTimeout(ctx, diagnosisTimeout)
	defer cancel()
	address, user := s.route.address, s.route.user
	if prohibited(refusal) || s.forbidsTCP(ctx) {
		return forwardingOff(address, user, socket)
	}
	state := socketDenied
	if !mentions(refusal, "permission denied") {
		state = s.socketState(ctx, socket)
	}
	e := &Error{Address: address, Cause: DockerAbsent, Err: refusal}
	joinGroup := fmt.Sprintf("add the user to the socket's group (usermod -aG docker %s)", user)
	const allowSockets = "set AllowStreamLocalForwarding yes in sshd_config"
	switch state {
	case socketAbsent:
		e.Detail, e.Remedy = socket+" does not exist", startDocker
	case socketDenied:
		e.Cause, e.Detail, e.Remedy = DockerDenied, fmt.Sprintf("user %q may not open %s", user, socket), joinGroup
	case socketPermitted:
		e.Detail = socket + " exists, but nothing listens on it or sshd does not forward to sockets"
		e.Remedy = "start Docker; if it is running, " + allowSockets + ", and look for a denial of sshd by SELinux"
	default:
		e.Detail = fmt.Sprintf("sshd could not open %s and does not say why, "+
			"so user %q may instead lack permission", socket, user)
		e.Remedy = "start Docker; if it is running, " + joinGroup + " and " + allowSockets
	}
	return e
}

// forbidsTCP asks for a loopback port that is never in use: only the kind of refusal matters.
func (s *session) forbidsTCP(ctx context.Context) bool {
	conn, err := s.DialContext(ctx, "tcp", "127.0.0.1:1")
	if err == nil {
		_ = conn.Close()
	}
	return prohibited(err)
}

func (s *session) socketState(ctx context.Context, path string) socketState {
	answer := make(chan socketState, 1)
	go func() {
		channel, requests, err := s.OpenChannel("session", nil)
		if err != nil {
			answer <- socketUnknown
			return
		}
		go ssh.DiscardRequests(requests)
		lifetime{ctx}.closeAtEnd(channel)
		answer <- sftpOpen(channel, path)
	}()
	select {
	case state := <-answer:
		return state
	case <-ctx.Done():
		return socketUnknown
	}
}

// sftpOpen tries to open path for reading. On a socket that always fails, but permission is checked first.
func sftpOpen(channel ssh.Channel, path string) socketState {
	const (
		initPacket, openPacket, statusPacket  = 1, 3, 101
		version, readOnly                     = 3, 1
		noSuchFile, permissionDenied, failure = 2, 3, 4
	)
	subsystem := ssh.Marshal(struct{ Name string }{"sftp"})
	if ok, err := channel.SendRequest("subsystem", true, subsystem); !ok || err != nil {
		return socketUnknown
	}
	if _, err := sftpCall(channel, []byte{initPacket, 0, 0, 0, version}); err != nil {
		return socketUnknown
	}
	reply, err := sftpCall(channel, ssh.Marshal(struct {
		Type              uint8
		ID                uint32
		Path              string
		Flags, Attributes uint32
	}{Type: openPacket, Path: path, Flags: readOnly}))
	if err != nil || len(reply) < 9 || reply[0] != statusPacket {
		return socketUnknown
	}
	states := map[uint32]socketState{noSuchFile: socketAbsent, permissionDenied: socketDenied, failure: socketPermitted}
	return states[binary.BigEndian.Uint32(reply[5:])]
}

func sftpCall(channel io.ReadWriter, request []byte) ([]byte, error) {
	if _, err := channel.Write(ssh.Marshal(struct{ Packet []byte }{request})); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(channel, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > 1<<16 {
		return nil, fmt.Errorf("an SFTP reply of %d bytes", size)
	}
	reply := make([]byte, size)
	_, err := io.ReadFull(channel, reply)
	return reply, err
}
