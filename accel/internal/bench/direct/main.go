// Command direct is the peer in make bench: it calls ONNX Runtime in its own
// process, with the worker's code and settings: direct RUNTIME DETECTOR CLASSIFIER
package main

import (
	"log"
	"os"
	"runtime"

	"github.com/hutch/hutch/accel/internal/backend"
	"github.com/hutch/hutch/accel/internal/bench"
	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
)

func main() {
	runtime.LockOSThread()
	backends := backend.New(ipc.Setup{Runtime: os.Args[1], Provider: "cpu", Threads: runtime.NumCPU()})
	load := func(path string) ipc.Use {
		use := ipc.Use{Key: path, Settings: model.Settings{Format: model.ONNX}}
		file, err := os.Open(path)
		if err == nil {
			_, err = backends.Do(&ipc.Request{Op: ipc.Load, Model: use}, file)
		}
		if err != nil {
			log.Fatal(err)
		}
		return use
	}
	detector, classifier := load(os.Args[2]), load(os.Args[3])
	if err := bench.Serve(bench.Side{
		Picture: func(file []byte) (result []tensor.Region, err error) {
			reply, err := backends.Do(&ipc.Request{Op: ipc.Detect, Model: detector, Inputs: []tensor.Tensor{{Data: file}}, MaxPixels: 1 << 30}, nil)
			if err != nil {
				return nil, err
			}
			for _, found := range reply.Findings.Regions {
				result = append(result, found.Region)
			}
			return result, nil
		},
		Tensor: func(input tensor.Tensor) ([]byte, error) {
			reply, err := backends.Do(&ipc.Request{Op: ipc.Tensors, Model: classifier, Inputs: []tensor.Tensor{input}, MaxBytes: 1 << 30}, nil)
			if err != nil {
				return nil, err
			}
			return reply.Outputs[0].Data, nil
		},
	}); err != nil {
		log.Fatal(err)
	}
}
