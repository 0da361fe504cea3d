package main

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/vm/channel"
)

const bulkSize = 64 * mebibyte

// drain times a flow of bulkSize from its first mebibyte on, which leaves out the start of any program.
func drain(flow io.Reader) (bytesPerSecond int64, err error) {
	_, err = io.CopyN(io.Discard, flow, mebibyte)
	began := time.Now()
	_, restErr := io.CopyN(io.Discard, flow, bulkSize-mebibyte)
	return int64((bulkSize - mebibyte) / time.Since(began).Seconds()), errors.Join(err, restErr)
}

func (b *bench) bulk() {
	sink := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if rate, err := drain(r.Body); err == nil {
			fmt.Fprint(w, rate)
		}
	})
	plain, secure := httptest.NewServer(sink), httptest.NewTLSServer(sink)
	defer plain.Close()
	defer secure.Close()
	inGuest, args := b.build("./scripts/bench/inguest"), b.bareCommand()
	b.freshNode(fmt.Sprintf("hosts: {http.test: {address: %q}, https.test: {address: %q, pin: \"sha256:%x\"}}",
		plain.Listener.Addr(), secure.Listener.Addr(), sha256.Sum256(secure.Certificate().Raw)))
	rates := map[string][]int64{}
	for range 3 {
		rates["port"] = append(rates["port"], barePort(args, inGuest))
		for way, command := range map[string]string{
			"http": "curl -fsST data http://http.test/data", "https": "curl -fsST data https://https.test/data", "loopback": "./inguest curl data",
		} {
			rate := b.Run("run", "--read", "PUT http://http.test/data", "--read", "PUT https://https.test/data", "--in", inGuest,
				"--", "sh", "-c", fmt.Sprintf("truncate -s %d data; %s", bulkSize, command))
			rates[way] = append(rates[way], scan[int64](rate))
		}
	}
	port := median(rates["port"])
	figure := func(way string) string {
		return fmt.Sprintf("%s/s (%.2fx)", mib(median(rates[way])), float64(median(rates[way]))/float64(port))
	}
	peer := "the bare port: " + mib(port) + "/s"
	b.report("Bulk transfer from a guest, HTTP", figure("http"), peer, ">= 0.7x", median(rates["http"])*10 >= port*7)
	b.inform("The same over HTTPS", figure("https"), peer)
	b.inform("Its limit: curl to a sink within the guest", figure("loopback"), peer)
}

func barePort(args []string, program string) (bytesPerSecond int64) {
	content := must.Get(os.ReadFile(program))
	vm := startBare(args)
	defer vm.close()
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	must.Do(w.WriteHeader(&tar.Header{Name: "inguest", Mode: 0o755, Size: int64(len(content))}))
	must.Get(w.Write(content))
	must.Do(w.Close())
	port := must.Get(vm.port.File()) // outlasts the session
	defer port.Close()
	must.Do(vm.guest.Put(context.Background(), channel.Files{Path: channel.TaskDir}, &packed))
	vm.begin("./inguest", "port", fmt.Sprint(bulkSize))
	vm.guest.Close()
	_ = port.SetReadDeadline(time.Now().Add(5 * time.Minute))
	return must.Get(drain(port))
}
