package main

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
)

// proxies are the gate's peers, and the upstream of all three, on loopback. The folder is also the gate's home.
type proxies struct {
	rig.Rig
	upstream, nginx, mitmproxy string // addresses
	running                    []*exec.Cmd
}

const (
	nginxFrame = `daemon off; pid NAME.pid; worker_processes WORKERS; events {}
http { client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .; keepalive_requests 10000000; BODY }`
	upstreamConfig = `access_log off;
server { listen %s ssl; ssl_certificate tls.pem; ssl_certificate_key tls.pem;
  if ($http_authorization != "Bearer %s") { return 401; } return 200 "%s"; }`
	proxyConfig = `access_log access.log; upstream api { server %s; keepalive 16; keepalive_requests 10000000; }
server { listen %s; location / { proxy_pass https://api; proxy_http_version 1.1;
  proxy_set_header Connection ""; proxy_set_header Authorization "Bearer %s"; } }`
	gateConfig = `hosts: {api.test: {address: %q, pin: "sha256:%x"}}
policy: [{read: "https://api.test/repos/acme/**", secret: TOKEN}]`
)

func (p *proxies) start() {
	for _, address := range []*string{&p.upstream, &p.nginx, &p.mitmproxy} {
		free := must.Get(net.Listen("tcp", "127.0.0.1:0"))
		*address = free.Addr().String()
		free.Close()
	}
	server := httptest.NewTLSServer(nil) // only for its certificate
	server.Close()
	key := must.Get(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey))
	certificate := server.Certificate().Raw
	must.Do(os.Mkdir(p.Dir, 0o755))
	p.Write("tls.pem", append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...))
	p.Write("hutch.yaml", fmt.Appendf(nil, gateConfig, p.upstream, sha256.Sum256(certificate)))
	p.Write("secrets.json", fmt.Appendf(nil, `{"format": 1, "secrets": {"TOKEN": {"name": "TOKEN", "value": %q, "hosts": [{"host": "api.test"}]}}}`, token))
	p.startNginx("upstream", "1", p.upstream, fmt.Sprintf(upstreamConfig, p.upstream, token, strings.Repeat("x", replySize)))
	p.startNginx("proxy", "auto", p.nginx, fmt.Sprintf(proxyConfig, p.upstream, p.nginx, token))
	host, port, _ := net.SplitHostPort(p.mitmproxy)
	p.launch(p.mitmproxy, "mitmdump", "--quiet", "--set", "confdir="+p.Dir, "--listen-host", host, "--listen-port", port,
		"--mode", "reverse:https://"+p.upstream, "--ssl-insecure", "--modify-headers", "/~q/Authorization/Bearer "+token)
}

func (p *proxies) startNginx(name, workers, address, body string) {
	p.Write(name+".conf", []byte(strings.NewReplacer("NAME", name, "WORKERS", workers, "BODY", body).Replace(nginxFrame)))
	p.launch(address, "nginx", "-e", "stderr", "-p", p.Dir, "-c", name+".conf")
}

// launch returns once the program listens.
func (p *proxies) launch(address, program string, args ...string) {
	cmd := exec.Command(program, args...)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := cmd.Start(); err != nil {
		must.Failf("%w (make bench installs it)", err)
	}
	p.running = append(p.running, cmd)
	rig.Await(func() bool {
		if process(cmd.Process.Pid).memory("VmRSS") == 0 {
			must.Failf("%s has ended", program)
		}
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

func (p *proxies) stop() {
	for _, cmd := range p.running {
		_, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()
	}
	os.RemoveAll(p.Dir)
}
