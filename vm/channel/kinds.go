package channel

import "fmt"

// Kind names what a stream carries, and the version of it. A changed meaning
// takes a new version; a side refuses the kinds that it does not know.
type Kind string

const maxKind = 32

// Streams that the host opens. Each starts with the message named here.
const (
	KindBoot Kind = "boot/1" // Boot: mount the root; sent once, before the template is saved
	KindWake Kind = "wake/1" // Wake: sent after every restore
	KindExec Kind = "exec/1" // Exec, then records both ways
	KindPut  Kind = "put/1"  // Files, then a tar to unpack there
	KindGet  Kind = "get/1"  // Files; answered with a tar of them

	KindWorkspace Kind = "workspace/1" // Workspace; answered with Owner; then an EROFS image
	KindChanges   Kind = "changes/1"   // Changes; answered with the tar of archive.Packer.AddChanges
	KindForward   Kind = "forward/1"   // Port; answered with an empty message, then raw duplex
)

// Streams that the guest opens.
const (
	KindHTTP   Kind = "http/1"   // Request, then one HTTP/1.1 exchange; raw duplex after a 101
	KindRoute  Kind = "route/1"  // Endpoint; answered with Route
	KindTCP    Kind = "tcp/1"    // Endpoint; answered with an empty message, then raw duplex
	KindVaccel Kind = "vaccel/1" // vAccel's RPC

	KindPostgres Kind = "postgres/1" // pgwire.Login, then that package's requests and their answers
	KindUnspoken Kind = "unspoken/1" // Unspoken; always refused, with the reason for the client
)

// ErrUnknownKind is the refusal of a stream that this build does not speak.
func ErrUnknownKind(kind Kind) error {
	return fmt.Errorf("stream kind %q is not known to this version of hutch", kind)
}

// Paths in every guest.
const (
	TaskDir = "/task"
	OutDir  = "/out"
	CAFile  = "/etc/hutch/ca.pem"
)

// The names under which a task reaches the node itself.
const (
	ControlHost = "task.hutch"
	SelfHost    = "self.hutch"
	InferHost   = "infer.hutch"
)

// VaccelAddress is where a guest serves vAccel's RPC.
const VaccelAddress = "unix:///run/vaccel.sock"

// Boot prepares a guest that has just started.
type Boot struct {
	Wake
	Disk bool `json:"disk,omitempty"` // a scratch disk holds the overlay
}

// Wake gives a guest what a snapshot cannot hold.
type Wake struct {
	UnixNano int64  `json:"time"`
	Seed     []byte `json:"seed"`
}

// Exec starts a process, or attaches to the one that was started under Key.
type Exec struct {
	// Key makes the process outlive its stream, until another key is used.
	Key string `json:"key,omitempty"`
	// Offset is how many bytes of its records the host already has.
	Offset int64 `json:"offset,omitempty"`

	Args  []string `json:"args"`
	Env   []string `json:"env,omitempty"`
	Dir   string   `json:"dir,omitempty"`
	User  string   `json:"user,omitempty"`
	Stdin bool     `json:"stdin,omitempty"`
	TTY   bool     `json:"tty,omitempty"`
	// PublicRoots keeps the public CAs in the variables that name a trust
	// store. They are slow to load, and only TLS on a raw connection needs them.
	PublicRoots bool `json:"public_roots,omitempty"`
}

// Exit is how a process ended.
type Exit struct {
	Code   int    `json:"code"`
	Reason string `json:"reason,omitempty"` // what the code alone does not tell
	HasOut bool   `json:"out,omitempty"`    // OutDir is not empty
}

// Files names a place in the guest.
type Files struct {
	Path string `json:"path"`
	User string `json:"user,omitempty"` // put: who is to own them
	// Rename makes a put of one file or folder become Path, unless that is a folder already.
	Rename bool `json:"rename,omitempty"`
	// Contents makes a get pack what is in the folder, not the folder itself.
	Contents bool `json:"contents,omitempty"`
	// Image makes a get leave out what belongs to one run only.
	Image bool `json:"image,omitempty"`
}

// Request introduces an HTTP request.
type Request struct {
	ID uint64 `json:"id"` // unique in the guest's own history
	// Again is set when a restore cut off the answer to this ID.
	Again bool `json:"again,omitempty"`
	// BodyLost says that the body was too large to keep, and is not repeated.
	BodyLost bool `json:"body_lost,omitempty"`
}

// Endpoint is where a task tried to connect.
type Endpoint struct {
	Host string `json:"host"`
	Port int    `json:"port"`
}

// Unspoken tells of a client that speaks only a protocol which the guest cannot pass on.
type Unspoken struct {
	Endpoint
	Protocol string `json:"protocol"` // its name in ALPN
}

// HTTP2 is the Protocol of gRPC.
const HTTP2 = "h2"

// Route says how the guest is to treat connections to an Endpoint.
type Route struct {
	Raw bool `json:"raw"` // pass the bytes on, instead of reading them as HTTP
}

// OutOfMemory is the reason for an Exit, or for the end of a VM, when processes and files have used up its memory.
const OutOfMemory = "the VM ran out of memory (raise memory:, or keep its files on a disk:)"
