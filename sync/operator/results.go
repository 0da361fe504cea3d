package operator

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/view"
)

// Result decrypts the result of an inquiry, and checks that its node signed it.
func (c *Client) Result(n Node, inquiry view.Command) (json.RawMessage, error) {
	var sealed []byte
	if json.Unmarshal(inquiry.Result, &sealed) != nil || len(sealed) == 0 {
		return nil, fmt.Errorf("neither the hub nor the node has kept the result of command %s (ask again)", inquiry.ID)
	}
	asked := message.Message{Fleet: c.Fleet(), Kind: inquiry.Kind, ID: inquiry.ID}
	result, err := c.Signer.OpenResult(asked, sealed, append([]message.Key{n.Keys.Key}, n.Keys.Former...)...)
	switch {
	case errors.Is(err, message.ForOldKey):
		return nil, fmt.Errorf("only the key with which %s signed command %s can read its result (ask the node yourself)", inquiry.Signer, inquiry.ID)
	case err != nil:
		return nil, fmt.Errorf("%s did not sign this as the result of command %s: unless the board has been replaced since, do not trust this hub",
			n.Name, inquiry.ID)
	}
	return result, nil
}
