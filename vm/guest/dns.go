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

// Names get addresses from 198.18.0.0/15, which is reserved for benchmarks:
// no real host has one, and clients do not take them for private.
const (
	ownAddress = 198<<24 | 18<<16 | 1
	maxNames   = 1<<17 - 3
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
	address = ipv4(ownAddress + 1 + uint32(len(r.addresses)))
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
	if question.Type == dnsmessage.TypeA {
		address, ok := r.address(strings.ToLower(strings.TrimSuffix(question.Name.String(), ".")))
		if !ok {
			reply.RCode = dnsmessage.RCodeServerFailure
			return reply.Pack()
		}
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 3600},
			Body:   &dnsmessage.AResource{A: address},
		}}
	}
	return reply.Pack()
}
