// Command inguest shows what a guest can move without hutch.
//
//	inguest port BYTES   writes to init's serial port
//	inguest curl FILE    has curl send a file to itself over loopback, and prints the bytes a second
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/scripts/internal/must"
)

func main() {
	run := writeToPort
	if os.Args[1] == "curl" {
		run = sink
	}
	if err := must.Catch(func() { run(os.Args[2]) }); err != nil {
		log.Fatal(err)
	}
}

func writeToPort(bytes string) {
	size, port := must.Get(strconv.Atoi(bytes)), must.Get(borrowPort())
	fmt.Println("ready")
	time.Sleep(time.Second)       // the host lets go of the session meanwhile
	piece := make([]byte, 32<<10) // the most that the driver takes at once
	for sent := 0; sent < size; sent += len(piece) {
		must.Get(port.Write(piece))
	}
}

func sink(file string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		if size, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, r.Body, make([]byte, 64<<10)); err == nil {
			fmt.Fprint(w, int64(float64(size)/time.Since(began).Seconds()))
		}
	}))
	curl := exec.Command("curl", "-fsST", file, server.URL)
	curl.Stdout, curl.Stderr = os.Stdout, os.Stderr
	must.Do(curl.Run())
}

// borrowPort copies init's descriptor, since a port can be opened only once.
func borrowPort() (*os.File, error) {
	init, err := unix.PidfdOpen(1, 0)
	for fd := 0; fd < 64 && err == nil; fd++ {
		if target, _ := os.Readlink(fmt.Sprint("/proc/1/fd/", fd)); strings.Contains(target, "/vport") {
			copied, err := unix.PidfdGetfd(init, fd, 0)
			return os.NewFile(uintptr(copied), "port"), err
		}
	}
	return nil, fmt.Errorf("no port of init's was found (%w)", err)
}
