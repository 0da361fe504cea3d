package jail

import (
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// refused are the calls that reach a network, another process, or a file in
// ways that Landlock does not cover. QEMU adds a filter of its own.
var refused = []uint32{
	unix.SYS_SOCKET, unix.SYS_SOCKETPAIR, unix.SYS_CONNECT, unix.SYS_IO_URING_SETUP,
	unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_OPEN,
	unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO,
	unix.SYS_TRUNCATE, unix.SYS_OPENAT2, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2,
	unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
	unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN,
}

func (c Cell) filterSystemCalls() error {
	const (
		number, architecture, firstArgument = 0, 4, 16 // offsets in struct seccomp_data
		x32                                 = 1 << 30  // marks a second table of numbers
	)
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	test := func(comparison uint16, value uint32, skipIfSo, skipIfNot uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | comparison, K: value, Jt: skipIfSo, Jf: skipIfNot}
	}
	mask := func(bits uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}
	}
	refuse := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}
	allow := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}

	filter := []unix.SockFilter{
		load(architecture), test(unix.BPF_JEQ, auditArch, 1, 0), refuse,
		load(number), test(unix.BPF_JGE, x32, 0, 1), refuse,
	}
	if c.Hardware && c.Method == Namespaces {
		for _, call := range []uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR} {
			filter = append(filter, test(unix.BPF_JEQ, call, 0, 4), load(firstArgument), test(unix.BPF_JEQ, unix.AF_UNIX, 1, 0), refuse, allow)
		}
		filter = append(filter, test(unix.BPF_JEQ, unix.SYS_CONNECT, 0, 1), allow)
	}
	if c.ListenIn != "" { // a stream that cannot connect reaches nothing, but a datagram would
		const socketType = 0xf
		filter = append(filter,
			test(unix.BPF_JEQ, unix.SYS_SOCKET, 0, 7), load(firstArgument), test(unix.BPF_JEQ, unix.AF_UNIX, 0, 3),
			load(firstArgument+8), mask(socketType), test(unix.BPF_JEQ, unix.SOCK_STREAM, 1, 0), refuse, allow,
		)
	}
	for _, call := range slices.Concat(refused, refusedHere) {
		filter = append(filter, test(unix.BPF_JEQ, call, 0, 1), refuse)
	}
	if c.ForceReadOnly != "" {
		giveStdin := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO}
		for call, flags := range openers {
			filter = append(filter,
				test(unix.BPF_JEQ, call, 0, 5), load(firstArgument+8*flags), mask(unix.O_ACCMODE|unix.O_CREAT|unix.O_CLOEXEC),
				test(unix.BPF_JEQ, unix.O_RDWR, 0, 1), giveStdin, load(number),
			)
		}
	}
	// Landlock lets a file be emptied by an open that does not ask to write it.
	for call, flags := range openers {
		filter = append(filter,
			test(unix.BPF_JEQ, call, 0, 6), load(firstArgument+8*flags), mask(unix.O_TRUNC|unix.O_ACCMODE),
			test(unix.BPF_JEQ, unix.O_TRUNC|unix.O_RDONLY, 1, 0), test(unix.BPF_JEQ, unix.O_TRUNC|unix.O_ACCMODE, 0, 1), refuse, allow,
		)
	}
	// A program may signal its own threads, and may not untie itself from its parent.
	filter = append(filter,
		test(unix.BPF_JEQ, unix.SYS_TGKILL, 0, 4), load(firstArgument), test(unix.BPF_JEQ, uint32(os.Getpid()), 1, 0), refuse, allow,
		test(unix.BPF_JEQ, unix.SYS_PRCTL, 0, 3), load(firstArgument), test(unix.BPF_JEQ, unix.PR_SET_PDEATHSIG, 0, 1), refuse, allow,
	)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	return asError(errno)
}
