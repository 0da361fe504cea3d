package operator

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/osutil"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/view"
)

// maxInline is the most data that rides along with its command.
const maxInline = 32 << 10

// Data is what a command carries beside its body.
type Data struct {
	*message.Blob
	inline []byte
}

// Stage gives the hub what write produces, unless it is small or the hub has it. An upload that was cut off goes on.
func (c *Client) Stage(ctx context.Context, write func(io.Writer) error) (Data, error) {
	return spool(write, func(data *Data, file *os.File) error {
		if data.Size > maxInline {
			return c.upload(ctx, *data.Blob, file)
		}
		data.inline = make([]byte, data.Size)
		_, err := file.ReadAt(data.inline, 0)
		return err
	})
}

// Store is Stage for data that no message carries, however small it is.
func (c *Client) Store(ctx context.Context, write func(io.Writer) error) (Data, error) {
	return spool(write, func(data *Data, file *os.File) error { return c.upload(ctx, *data.Blob, file) })
}

// Measure names what write produces, and sends it nowhere.
func Measure(write func(io.Writer) error) (Data, error) {
	return spool(write, func(*Data, *os.File) error { return nil })
}

// spool gives use what write produces, unless that is nothing.
func spool(write func(io.Writer) error, use func(*Data, *os.File) error) (Data, error) {
	if write == nil {
		return Data{}, nil
	}
	file, err := osutil.LargeTempFile()
	if err != nil {
		return Data{}, err
	}
	defer file.Close()
	hash := sha256.New()
	if err := write(io.MultiWriter(file, hash)); err != nil {
		return Data{}, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	data := Data{Blob: &message.Blob{SHA256: fmt.Sprintf("%x", hash.Sum(nil)), Size: size}}
	if err != nil || size == 0 {
		return Data{}, err
	}
	err = use(&data, file)
	return data, err
}

// upload gives the hub a blob, unless it has that. An upload that was cut off goes on.
func (c *Client) upload(ctx context.Context, blob message.Blob, content io.ReaderAt) error {
	path := fmt.Sprintf("/blobs/%s?size=%d", blob.SHA256, blob.Size)
	held, err := Get[int64](ctx, c, path)
	if err != nil || held >= blob.Size {
		return err
	}
	return c.API.Upload(ctx, http.MethodPut, fmt.Sprint(path, "&offset=", held), nil, func(w io.Writer) error {
		_, err := io.Copy(w, io.NewSectionReader(content, held, blob.Size-held))
		return err
	}, nil)
}

// Send signs a command for the node at an address. A nil error means that the hub has it on disk.
func (c *Client) Send(ctx context.Context, address string, kind message.Kind, body any, data Data) (sent view.Command, err error) {
	command := message.Message{Fleet: c.Fleet(), To: address, Kind: kind, ID: message.NewID(), Expires: time.Now().Add(c.Life).Unix(), Data: data.Blob}
	signed, err := c.Signer.Sign(command, body, data.inline)
	if err == nil {
		err = c.put(ctx, http.MethodPost, "/commands", signed, &sent)
	}
	if err == nil {
		err = checkSameCommand(command.ID, sent)
	}
	return sent, err
}

// checkSameCommand keeps a hub from passing off an earlier command's signed result as the present one's.
func checkSameCommand(id string, given view.Command) error {
	if given.ID != id {
		return fmt.Errorf("do not trust this hub: asked about command %s, it gives %.80q", id, given.ID)
	}
	return nil
}

func (c *Client) put(ctx context.Context, method, path string, signed []byte, answer any) error {
	if len(signed) > message.MaxEncryptable {
		return fmt.Errorf("the message would have %d bytes, and one can have %d", len(signed), message.MaxEncryptable)
	}
	return c.API.Upload(ctx, method, path, nil, func(w io.Writer) error {
		_, err := w.Write(signed)
		return err
	}, answer)
}

// Await returns a command once it has its final answer or is paused, or as it stands at the deadline.
func (c *Client) Await(ctx context.Context, sent view.Command, deadline time.Time) (view.Command, error) {
	for {
		wait := max(0, min(time.Until(deadline).Round(time.Second), time.Minute))
		now, err := Get[view.Command](ctx, c, api.Path("/commands/%s?paused=1&wait=%s", sent.ID+"/"+sent.Node+"/", fmt.Sprint(wait.Seconds())))
		if err == nil {
			err = checkSameCommand(sent.ID, now)
		}
		if err != nil || now.State.Final() || now.Paused() || wait < time.Minute {
			return now, err
		}
	}
}
