package ipc

import "github.com/hutch/hutch/accel/model"

// Attach gives the worker a file of weights, for the Load that follows. The request's Model.File is the name by which the model knows it.
const Attach Op = "attach"

// Attachment is the request that goes with such a file.
func Attachment(key, name string) Request {
	return Request{Op: Attach, Model: Use{Key: key, Settings: model.Settings{File: name}}}
}
