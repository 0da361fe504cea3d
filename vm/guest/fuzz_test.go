package guest

import (
	"bytes"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

func FuzzDNS(f *testing.F) {
	f.Add([]byte("\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x01A\x04test\x00\x00\x01\x00\x01"))
	f.Fuzz(func(t *testing.T, query []byte) {
		n := &resolver{addresses: map[string][4]byte{}, byAddress: map[netip.Addr]string{}}
		packed, err := n.answer(query)
		if err != nil {
			return
		}
		var reply dnsmessage.Message
		if err := reply.Unpack(packed); err != nil || !bytes.Equal(packed[:2], query[:2]) {
			t.Fatalf("the answer is %q: %v", packed, err)
		}
		for _, answer := range reply.Answers {
			address, name := netip.AddrFrom4(answer.Body.(*dnsmessage.AResource).A), strings.ToLower(reply.Questions[0].Name.String())
			if address.IsLoopback() && strings.HasSuffix("."+name, ".localhost.") || address == ownAddress && name == "hutch." {
				continue
			}
			if host := n.host(address); host+"." != name {
				t.Fatalf("the address of %q leads to %q", name, host)
			}
		}
	})
}
