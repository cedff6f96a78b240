package vip

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// arpPacket is RFC 826's, for IPv4 over Ethernet.
type arpPacket struct {
	Hardware, Protocol         uint16
	HardwareSize, ProtocolSize uint8
	Operation                  uint16
	SenderMAC                  [6]byte
	SenderIP                   [4]byte
	TargetMAC                  [6]byte
	TargetIP                   [4]byte
}

const arpRequest = 1

// ethernet is the link on a real interface.
type ethernet struct {
	device  netlink.Link
	address netip.Prefix
	socket  int
}

func openLink(address netip.Addr) (*ethernet, error) {
	all, err := netlink.AddrList(nil, netlink.FAMILY_V4)
	if err != nil {
		return nil, fmt.Errorf("listing the host's addresses: %w", err)
	}
	for _, a := range all {
		own, _ := netip.ParsePrefix(a.IPNet.String())
		candidate := []machine.Address{{Interface: a.Label, Prefix: own}}
		if _, fits := machine.NetworkOf(address, candidate); fits && !config.IsPodInterface(a.Label) {
			return openDevice(a.LinkIndex, netip.PrefixFrom(address, own.Bits()))
		}
	}
	return nil, errors.New("no interface is on its network")
}

func openDevice(index int, address netip.Prefix) (_ *ethernet, err error) {
	e := &ethernet{address: address}
	if e.device, err = netlink.LinkByIndex(index); err != nil {
		return nil, err
	}
	if attrs := e.device.Attrs(); len(attrs.HardwareAddr) != 6 || attrs.RawFlags&unix.IFF_NOARP != 0 {
		return nil, fmt.Errorf("%s is on its network, but has no ARP", attrs.Name)
	}
	e.socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("opening a packet socket: %w", err)
	}
	if err := unix.Bind(e.socket, e.everyone()); err != nil {
		e.close()
		return nil, fmt.Errorf("listening on %s: %w", e.device.Attrs().Name, err)
	}
	return e, nil
}

func (e *ethernet) close() { _ = unix.Close(e.socket) }

func (e *ethernet) everyone() *unix.SockaddrLinklayer {
	return &unix.SockaddrLinklayer{
		Protocol: binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP)),
		Ifindex:  e.device.Attrs().Index, Halen: 6, Addr: [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff},
	}
}

// leased has the network's length, which makes it a secondary address: the kernel never picks one as a source.
func (e *ethernet) leased() *netlink.Addr {
	seconds := int(lifetime / time.Second)
	return &netlink.Addr{
		IPNet: &net.IPNet{IP: e.address.Addr().AsSlice(), Mask: net.CIDRMask(e.address.Bits(), 32)},
		Label: machine.VirtualIPLabel, Flags: unix.IFA_F_NOPREFIXROUTE, ValidLft: seconds, PreferedLft: seconds,
	}
}

func (e *ethernet) hold() error {
	if err := netlink.AddrReplace(e.device, e.leased()); err != nil {
		return fmt.Errorf("adding the address: %w", err)
	}
	return e.ask(e.address.Addr())
}

// drop goes by the label too, so it leaves an address that someone else has given the host.
func (e *ethernet) drop() error {
	if err := netlink.AddrDel(e.device, e.leased()); err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
		return fmt.Errorf("removing the address: %w", err)
	}
	return nil
}

func (e *ethernet) probe() error { return e.ask(netip.IPv4Unspecified()) }

func (e *ethernet) ask(sender netip.Addr) error {
	packet, err := binary.Append(nil, binary.BigEndian, arpPacket{
		Hardware: unix.ARPHRD_ETHER, Protocol: unix.ETH_P_IP, HardwareSize: 6, ProtocolSize: 4, Operation: arpRequest,
		SenderMAC: [6]byte(e.device.Attrs().HardwareAddr), SenderIP: sender.As4(), TargetIP: e.address.Addr().As4(),
	})
	if err == nil {
		err = unix.Sendto(e.socket, packet, 0, e.everyone())
	}
	if err != nil {
		return fmt.Errorf("sending on %s: %w", e.device.Attrs().Name, err)
	}
	return nil
}

// receive passes on the packets about the address that have arrived. A flood of others cannot hold it up.
func (e *ethernet) receive(hear func(message) error) error {
	const mostPackets = 10_000
	address, buffer := e.address.Addr().As4(), make([]byte, binary.Size(arpPacket{}))
	for range mostPackets {
		size, _, err := unix.Recvfrom(e.socket, buffer, 0)
		if errors.Is(err, unix.EAGAIN) {
			return nil
		} else if err != nil {
			return fmt.Errorf("receiving on %s: %w", e.device.Attrs().Name, err)
		}
		var p arpPacket
		_, err = binary.Decode(buffer[:min(size, len(buffer))], binary.BigEndian, &p)
		claims, isProbe := p.SenderIP == address, p.SenderIP == [4]byte{} && p.TargetIP == address
		if err != nil || !claims && !isProbe || bytes.Equal(p.SenderMAC[:], e.device.Attrs().HardwareAddr) {
			continue
		}
		if err := hear(message{from: p.SenderMAC[:], claims: claims}); err != nil {
			return err
		}
	}
	return nil
}
