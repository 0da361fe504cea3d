package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestModelsAndTheirWorker(t *testing.T) {
	for file, want := range map[string]string{
		"models: {m: {file: m.tflite, mean: .5, std: [1, 2, 3], Size: 96}}": "{/etc/hutch/m.tflite  tflite   96   [0.5] [1 2 3] ",
		"infer: {provider: CUDA, runtime: ort.so}":                          "{/etc/hutch/ort.so cuda ",
		"models: {m: {labels: l.txt}}":                                      "needs the key file",
		"models:\n  m:":                                                     "hutch.yaml:2: a model needs the key file",
		"models: {a/b: {file: m.onnx}}":                                     "not a name for a model",
		"models: {m: {file: m.onnx, mean: half}}":                           "is not a number",
		"infer: {provider: cdua}":                                           "did you mean cuda?",
		"infer: {devices: /dev/../var}":                                     "not a device",
		"infer: {idle: 0s}":                                                 "cannot be empty or 0",
	} {
		cfg, err := parse("/etc/hutch/hutch.yaml", []byte(file), nil)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(cfg.Models, cfg.Infer)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", file, got, want)
		}
	}
}
