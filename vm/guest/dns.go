package guest

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

const resolverAddress = "127.0.0.53"

// ownAddress is the VM's own. It is reserved for benchmarks, so it hides no host that a task could be granted.
var ownAddress = netip.AddrFrom4([4]byte{198, 18, 0, 1})

// Names get addresses from 29.176.0.0/15. No reserved range would do, since agents' guards refuse to fetch from any
// address that is not global. This one is global, but its holder serves nothing there, so no task has a reason to dial it.
const (
	firstAddress = 29<<24 | 176<<16 | 1
	maxNames     = 1<<17 - 2
)

// resolver gives every name a made-up address, so no lookup leaves the VM.
type resolver struct {
	mu        sync.Mutex
	addresses map[string][4]byte
	byAddress map[netip.Addr]string
}

func ipv4(n uint32) (address [4]byte) {
	binary.BigEndian.PutUint32(address[:], n)
	return address
}

func (r *resolver) address(name string) (address [4]byte, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if address, ok = r.addresses[name]; ok || len(r.addresses) == maxNames {
		return address, ok
	}
	address = ipv4(firstAddress + uint32(len(r.addresses)))
	r.addresses[name], r.byAddress[netip.AddrFrom4(address)] = address, name
	return address, true
}

// host is the name that was given this address, or else the address as the task wrote it.
func (r *resolver) host(address netip.Addr) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if name, ok := r.byAddress[address.Unmap()]; ok {
		return name
	}
	return address.Unmap().String()
}

func (r *resolver) serve(conn net.PacketConn) {
	buffer := make([]byte, 1500)
	for {
		size, client, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		if answer, err := r.answer(buffer[:size]); err == nil {
			_, _ = conn.WriteTo(answer, client)
		}
	}
}

func (r *resolver) answer(query []byte) ([]byte, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil {
		return nil, err
	}
	question, err := parser.Question()
	if err != nil {
		return nil, err
	}
	header.Response, header.Authoritative, header.RecursionAvailable = true, true, true
	reply := dnsmessage.Message{Header: header, Questions: []dnsmessage.Question{question}}
	var body dnsmessage.ResourceBody
	body, reply.RCode = r.lookUp(question.Type, strings.ToLower(strings.TrimSuffix(question.Name.String(), ".")))
	if body != nil {
		reply.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 3600}, Body: body}}
	}
	return reply.Pack()
}

// lookUp returns a name's record of one type, or nil if it has none.
func (r *resolver) lookUp(kind dnsmessage.Type, name string) (dnsmessage.ResourceBody, dnsmessage.RCode) {
	switch {
	case kind == dnsmessage.TypePTR:
		return r.reverse(name)
	case kind != dnsmessage.TypeA:
		return nil, dnsmessage.RCodeSuccess
	// Some resolvers do not read /etc/hosts, and that file cannot list the names under localhost.
	case name == "localhost" || strings.HasSuffix(name, ".localhost"):
		return &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}}, dnsmessage.RCodeSuccess
	case name == hostname:
		return &dnsmessage.AResource{A: ownAddress.As4()}, dnsmessage.RCodeSuccess
	}
	address, ok := r.address(name)
	if !ok {
		return nil, dnsmessage.RCodeServerFailure
	}
	return &dnsmessage.AResource{A: address}, dnsmessage.RCodeSuccess
}

// reverse answers a question such as 1.0.176.29.in-addr.arpa with the name that was given that address.
func (r *resolver) reverse(question string) (dnsmessage.ResourceBody, dnsmessage.RCode) {
	digits, isReverse := strings.CutSuffix(question, ".in-addr.arpa")
	backwards, err := netip.ParseAddr(digits)
	if !isReverse || err != nil || !backwards.Is4() {
		return nil, dnsmessage.RCodeNameError
	}
	b := backwards.As4()
	address := netip.AddrFrom4([4]byte{b[3], b[2], b[1], b[0]})
	host := r.host(address)
	name, err := dnsmessage.NewName(host + ".")
	if host == address.String() || err != nil {
		return nil, dnsmessage.RCodeNameError
	}
	return &dnsmessage.PTRResource{PTR: name}, dnsmessage.RCodeSuccess
}
