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

// names answers every lookup with an address of its own invention, so no lookup leaves the VM.
type names struct {
	mu        sync.Mutex
	addresses map[string][4]byte
	byAddress map[netip.Addr]string
}

func ipv4(n uint32) (address [4]byte) {
	binary.BigEndian.PutUint32(address[:], n)
	return address
}

func (n *names) address(name string) (address [4]byte, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if address, ok = n.addresses[name]; ok || len(n.addresses) == maxNames {
		return address, ok
	}
	address = ipv4(ownAddress + 1 + uint32(len(n.addresses)))
	n.addresses[name], n.byAddress[netip.AddrFrom4(address)] = address, name
	return address, true
}

// host is the name that was given this address, or else the address as the task wrote it.
func (n *names) host(address netip.Addr) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if name, ok := n.byAddress[address.Unmap()]; ok {
		return name
	}
	return address.Unmap().String()
}

func (n *names) serve(conn net.PacketConn) {
	buffer := make([]byte, 1500)
	for {
		size, client, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		if answer, err := n.answer(buffer[:size]); err == nil {
			_, _ = conn.WriteTo(answer, client)
		}
	}
}

func (n *names) answer(query []byte) ([]byte, error) {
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
		address, ok := n.address(strings.ToLower(strings.TrimSuffix(question.Name.String(), ".")))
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
