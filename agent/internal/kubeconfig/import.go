package kubeconfig

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxFile = 4 << 20

// Cluster is how to reach an API server. It has a Token, a Cert and Key, or both.
type Cluster struct {
	Server     *url.URL
	ServerName string // the name in the server's certificate, if not Server's host
	CA         []byte // PEM; empty for the system's roots
	Cert, Key  []byte // PEM
	Token      string
}

type config struct {
	Current  string  `yaml:"current-context"`
	Contexts []entry `yaml:"contexts"`
	Clusters []entry `yaml:"clusters"`
	Users    []entry `yaml:"users"`
}

// entry is an item of any of the three lists.
type entry struct {
	Name    string
	Context struct{ Cluster, User string }
	Cluster clusterEntry
	User    userEntry

	dir string // of its file, which its paths start from
}

type clusterEntry struct {
	Server     string `yaml:"server"`
	ServerName string `yaml:"tls-server-name"`
	CAFile     string `yaml:"certificate-authority"`
	CAData     string `yaml:"certificate-authority-data"`
	Insecure   bool   `yaml:"insecure-skip-tls-verify"`
	Proxy      string `yaml:"proxy-url"`
}

type userEntry struct {
	Token        string `yaml:"token"`
	TokenFile    string `yaml:"tokenFile"`
	CertFile     string `yaml:"client-certificate"`
	CertData     string `yaml:"client-certificate-data"`
	KeyFile      string `yaml:"client-key"`
	KeyData      string `yaml:"client-key-data"`
	Exec         any    `yaml:"exec"`
	AuthProvider any    `yaml:"auth-provider"`
	As           string `yaml:"as"`
}

// Files returns the files that kubectl would read, given its --kubeconfig flag.
func Files(flag string) []string {
	if flag != "" {
		return []string{flag}
	}
	listed := slices.DeleteFunc(filepath.SplitList(os.Getenv("KUBECONFIG")), func(path string) bool { return path == "" })
	if len(listed) > 0 {
		return listed
	}
	home, _ := os.UserHomeDir()
	return []string{filepath.Join(home, ".kube/config")}
}

// Import reads a context of the kubeconfig in some files, or its current one for "". It runs no plugin.
func Import(paths []string, context string) (cluster *Cluster, _ error) {
	c, err := merge(paths)
	if err == nil {
		cluster, err = c.cluster(context)
	}
	if err != nil {
		return nil, fmt.Errorf("import %s: %w", strings.Join(paths, ":"), err)
	}
	return cluster, nil
}

// merge follows kubectl: a missing file is passed over, and the first to have a current context, or an entry of a name, wins.
func merge(paths []string) (all config, missing error) {
	found := false
	for _, path := range paths {
		c, err := load(path)
		if errors.Is(err, fs.ErrNotExist) {
			missing = err
			continue
		}
		if err != nil {
			return all, err
		}
		all = config{cmp.Or(all.Current, c.Current), append(all.Contexts, c.Contexts...), append(all.Clusters, c.Clusters...), append(all.Users, c.Users...)}
		found = true
	}
	if found {
		return all, nil
	}
	return all, missing
}

func load(path string) (c config, _ error) {
	data, err := readFile(path)
	if err != nil {
		return c, err
	}
	if err := yaml.Unmarshal(data, &c); err != nil {
		if _, quotesValues := errors.AsType[*yaml.TypeError](err); quotesValues {
			err = errors.New("a value has the wrong type")
		}
		return c, fmt.Errorf("%s is not a kubeconfig: %w (check it with kubectl config view)", filepath.Base(path), err)
	}
	for _, entries := range [][]entry{c.Clusters, c.Users} {
		for i := range entries {
			entries[i].dir = filepath.Dir(path)
		}
	}
	return c, nil
}

func (c config) cluster(contextName string) (*Cluster, error) {
	context, err := find(c.Contexts, "context", cmp.Or(contextName, c.Current))
	if err != nil {
		return nil, err
	}
	server, err := find(c.Clusters, "cluster", context.Context.Cluster)
	if err != nil {
		return nil, err
	}
	user, err := find(c.Users, "user", context.Context.User)
	if err != nil {
		return nil, err
	}
	cluster := &Cluster{}
	if err := cluster.setServer(server.Cluster, server.dir); err != nil {
		return nil, fmt.Errorf("cluster %q: %w", server.Name, err)
	}
	if err := cluster.setUser(user.User, user.dir); err != nil {
		return nil, fmt.Errorf("user %q: %w", user.Name, err)
	}
	return cluster, nil
}

func find(entries []entry, kind, name string) (entry, error) {
	var names []string
	for _, e := range entries {
		if e.Name == name {
			return e, nil
		}
		names = append(names, e.Name)
	}
	if len(names) == 0 {
		return entry{}, fmt.Errorf("there is no %s (check the file with kubectl config view)", kind)
	}
	return entry{}, fmt.Errorf("there is no %s %q (choose one of %s)", kind, name, strings.Join(names, ", "))
}

func (c *Cluster) setServer(from clusterEntry, dir string) (err error) {
	c.ServerName = from.ServerName
	c.Server, err = url.Parse(from.Server)
	switch {
	case err != nil || c.Server.Scheme != "https" || c.Server.Hostname() == "" || c.Server.User != nil:
		return errors.New("the server is not a plain https URL (write it as https://HOST:PORT)")
	case strings.Trim(c.Server.Path, "/") != "": // dropping it would lead to another cluster
		return errors.New("the server has a path, and a task's kubeconfig has none " +
			"(store the token with `hutch secret set`, and give kubectl --server in the task)")
	case from.Insecure:
		return errors.New("insecure-skip-tls-verify would give the credential to any server " +
			"(set certificate-authority, or pin the certificate with `hutch host add --pin` and store the token with `hutch secret set`)")
	case from.Proxy != "":
		return errors.New("proxy-url cannot be imported (remove it, and start the node with HTTPS_PROXY)")
	}
	if c.CA, err = inlineOrFile(from.CAData, from.CAFile, dir); err != nil {
		return fmt.Errorf("certificate-authority: %w", err)
	}
	if len(c.CA) > 0 && !x509.NewCertPool().AppendCertsFromPEM(c.CA) {
		return errors.New("certificate-authority holds no certificate (give it in PEM form)")
	}
	return nil
}

func (c *Cluster) setUser(from userEntry, dir string) (err error) {
	switch {
	case from.Exec != nil || from.AuthProvider != nil:
		return errors.New("its credential comes from a plugin and expires (add a `secrets:` entry to hutch.yaml with a `command:` that prints the token)")
	case from.As != "": // dropping it would leave the task with the wider identity
		return fmt.Errorf("it impersonates %q, which hutch does not do (import a credential of that identity)", from.As)
	}
	c.Token = from.Token
	if from.TokenFile != "" { // as in kubectl, the file wins
		token, err := inlineOrFile("", from.TokenFile, dir)
		if err != nil {
			return fmt.Errorf("tokenFile: %w", err)
		}
		c.Token = strings.TrimSpace(string(token))
	}
	if c.Cert, err = inlineOrFile(from.CertData, from.CertFile, dir); err != nil {
		return fmt.Errorf("client-certificate: %w", err)
	}
	if c.Key, err = inlineOrFile(from.KeyData, from.KeyFile, dir); err != nil {
		return fmt.Errorf("client-key: %w", err)
	}
	if len(c.Cert)+len(c.Key) > 0 {
		if _, err := tls.X509KeyPair(c.Cert, c.Key); err != nil {
			return fmt.Errorf("%w (give a client-certificate and its client-key, both in PEM form)", err)
		}
	} else if c.Token == "" {
		return errors.New("it has no token and no client certificate (make a token with kubectl create token)")
	}
	return nil
}

// inlineOrFile returns base64 data, or else a file that is named relative to dir.
func inlineOrFile(data, file, dir string) ([]byte, error) {
	switch {
	case data != "":
		decoded, err := base64.StdEncoding.DecodeString(data)
		if err != nil {
			return nil, errors.New("the data is not base64 (export the file with kubectl config view --raw)")
		}
		return decoded, nil
	case file == "":
		return nil, nil
	case filepath.IsAbs(file):
		return readFile(file)
	}
	return readFile(filepath.Join(dir, file))
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if len(data) > maxFile {
		return nil, fmt.Errorf("%s is larger than 4 MiB (export one context with kubectl config view --minify --raw)", path)
	}
	return data, err
}
