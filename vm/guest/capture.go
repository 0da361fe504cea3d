package guest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// captureAll returns a listener that gets every TCP connection to any address
// and port beyond the VM's own. Each one's local address is the one that was dialled.
func captureAll() (net.Listener, error) {
	if err := routeAllToLoopback(); err != nil {
		return nil, fmt.Errorf("set up loopback: %w", err)
	}
	var plain net.ListenConfig
	plain.SetMultipathTCP(false) // a socket map takes plain TCP only
	plain.KeepAlive = -1         // keep-alive probes would wake an idle VM
	listener, err := plain.Listen(context.Background(), "tcp", ":0")
	if err != nil {
		return nil, err
	}
	raw, err := listener.(*net.TCPListener).SyscallConn()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(raw.Control(func(fd uintptr) { err = steerTo(fd) }), err); err != nil {
		return nil, fmt.Errorf("steer connections (the kernel needs BPF socket lookup, from Linux 5.9): %w", err)
	}
	return listener, nil
}

// routeAllToLoopback brings loopback up and routes everything to it.
func routeAllToLoopback() error {
	const loopback = 1
	own := ownAddress.AsSlice()
	device := attribute(unix.RTA_OIF, binary.NativeEndian.AppendUint32(nil, loopback))
	route := func(family uint8) unix.RtMsg {
		return unix.RtMsg{
			Family: family, Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_BOOT,
			Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL,
		}
	}
	defaultRoute := unix.RtMsg{Family: unix.AF_INET, Table: unix.RT_TABLE_MAIN, Protocol: unix.RTPROT_BOOT, Scope: unix.RT_SCOPE_LINK, Type: unix.RTN_UNICAST}
	err := errors.Join(
		netlink(unix.RTM_SETLINK, unix.IfInfomsg{Index: loopback, Flags: unix.IFF_UP, Change: unix.IFF_UP}, nil),
		// Resolvers skip IPv4 on a system with no address but 127.0.0.1.
		netlink(unix.RTM_NEWADDR, unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: 32, Index: loopback},
			attribute(unix.IFA_LOCAL, own)),
		// This route is never used, since the next one comes first. Programs look for it to learn whether they are online.
		netlink(unix.RTM_NEWROUTE, defaultRoute, device),
		// Connections come from the VM's own address, so that replies have a way back.
		netlink(unix.RTM_NEWROUTE, route(unix.AF_INET), slices.Concat(device, attribute(unix.RTA_PREFSRC, own))),
	)
	_ = netlink(unix.RTM_NEWROUTE, route(unix.AF_INET6), device) // a kernel may lack IPv6
	return err
}

func attribute(kind uint16, value []byte) []byte {
	header, _ := binary.Append(nil, binary.NativeEndian, unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(value)), Type: kind})
	return append(header, value...)
}

func netlink(kind uint16, message any, attributes []byte) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, _ := binary.Append(nil, binary.NativeEndian, unix.NlMsghdr{
		Len: uint32(unix.SizeofNlMsghdr + binary.Size(message) + len(attributes)), Type: kind,
		Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE,
	})
	request, _ = binary.Append(request, binary.NativeEndian, message)
	if _, err := unix.Write(fd, append(request, attributes...)); err != nil {
		return err
	}
	ack := make([]byte, 1024)
	if _, err := unix.Read(fd, ack); err != nil {
		return err
	}
	if code := int32(binary.NativeEndian.Uint32(ack[unix.SizeofNlMsghdr:])); code != 0 {
		return syscall.Errno(-code)
	}
	return nil
}

type instruction struct {
	code, registers uint8 // the source register is the high half
	offset          int16
	constant        int32
}

// lookupProgram is BPF for: "unless the address is loopback or the VM's own, use the socket in the map".
func lookupProgram(socketMap int32) []instruction {
	const (
		move     = unix.BPF_ALU64 | unix.BPF_MOV
		moveFrom = move | unix.BPF_X
		load32   = unix.BPF_LDX | unix.BPF_MEM | unix.BPF_W
		load8    = unix.BPF_LDX | unix.BPF_MEM | unix.BPF_B
		ifEqual  = unix.BPF_JMP | unix.BPF_JEQ
		call     = unix.BPF_JMP | unix.BPF_CALL

		// Offsets in struct bpf_sk_lookup.
		family, protocol, localIP4, localIP6 = 8, 12, 40, 44
		// Helper functions.
		mapLookup, skRelease, skAssign = 1, 86, 124

		pass = 25 // the index that skipping jumps to
	)
	program := []instruction{
		{moveFrom, 0x16, 0, 0}, // r6 = context
		{load32, 0x62, protocol, 0},
		{unix.BPF_JMP | unix.BPF_JNE, 2, pass, unix.IPPROTO_TCP},
		{load8, 0x62, localIP4, 0}, // zero for IPv6
		{ifEqual, 2, pass, 127},
		{load32, 0x62, localIP4, 0},
		{unix.BPF_JMP32 | unix.BPF_JEQ, 2, pass, int32(binary.NativeEndian.Uint32(ownAddress.AsSlice()))},
		{load32, 0x62, family, 0},
		{ifEqual, 2, 11, unix.AF_INET},
		{load32, 0x62, localIP6, 0}, // ::1 is the only address in use that starts with zeros
		{ifEqual, 2, pass, 0},
		{unix.BPF_ST | unix.BPF_MEM | unix.BPF_W, 10, -4, 0}, // the key: 0
		{moveFrom, 0xa2, 0, 0},
		{unix.BPF_ALU64 | unix.BPF_ADD, 2, 0, -4},
		{unix.BPF_LD | unix.BPF_IMM | unix.BPF_DW, unix.BPF_PSEUDO_MAP_FD<<4 | 1, 0, socketMap},
		{},
		{call, 0, 0, mapLookup},
		{ifEqual, 0, pass, 0},
		{moveFrom, 0x07, 0, 0}, // r7 = socket
		{moveFrom, 0x61, 0, 0},
		{moveFrom, 0x72, 0, 0},
		{move, 3, 0, 0},
		{call, 0, 0, skAssign},
		{moveFrom, 0x71, 0, 0},
		{call, 0, 0, skRelease},
		{move, 0, 0, 1}, // SK_PASS
		{unix.BPF_JMP | unix.BPF_EXIT, 0, 0, 0},
	}
	for i := range program {
		step := &program[i]
		if class := step.code & 7; (class == unix.BPF_JMP || class == unix.BPF_JMP32) && step.offset != 0 {
			step.offset -= int16(i + 1) // jumps are written as indexes, and run as distances
		}
	}
	return program
}

// steerTo attaches lookupProgram, so that connections go to the listener. Its descriptors stay open for the life of the VM.
func steerTo(listener uintptr) error {
	socketMap, err := bpf(unix.BPF_MAP_CREATE, &struct{ kind, keySize, valueSize, entries uint32 }{unix.BPF_MAP_TYPE_SOCKMAP, 4, 8, 1})
	if err != nil {
		return err
	}
	key, value := uint32(0), uint64(listener)
	if _, err := bpf(unix.BPF_MAP_UPDATE_ELEM, &struct {
		socketMap uint64
		key       *uint32
		value     *uint64
	}{uint64(socketMap), &key, &value}); err != nil {
		return err
	}
	code := lookupProgram(int32(socketMap))
	program, err := bpf(unix.BPF_PROG_LOAD, &struct {
		kind, length uint32
		code         *instruction
		license      *byte
		_            [44]byte
		attachAs     uint32
	}{kind: unix.BPF_PROG_TYPE_SK_LOOKUP, length: uint32(len(code)), code: &code[0], license: new(byte), attachAs: unix.BPF_SK_LOOKUP})
	if err != nil {
		return err
	}
	namespace, err := unix.Open("/proc/self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_, err = bpf(unix.BPF_LINK_CREATE, &struct{ program, target, attachAs uint32 }{program, uint32(namespace), unix.BPF_SK_LOOKUP})
	return err
}

func bpf[Attributes any](command uintptr, attributes *Attributes) (uint32, error) {
	fd, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attributes)), unsafe.Sizeof(*attributes))
	if errno != 0 {
		return 0, fmt.Errorf("bpf command %d: %w", command, errno)
	}
	return uint32(fd), nil
}
