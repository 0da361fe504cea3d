package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
)

func modelCommand() *cobra.Command {
	list := showing("ls", "List the models", 0, "/models", listing("NAME FORMAT SIZE DIGEST LABELS SOURCE STATE", func(m api.Model) []string {
		if m.Problem != "" {
			return []string{m.Name, "-", "-", "-", "-", "-", m.Problem}
		}
		state := "idle"
		if m.Provider != "" {
			state = "loaded on " + m.Provider
		}
		return []string{m.Name, m.Settings.Format, byteCount(m.Size), fmt.Sprintf("%.19s", m.Digest), fmt.Sprint(m.Labels), m.Source, state}
	}))
	return group("model", "Manage the models that tasks can be granted",
		addModelCommand(), pullModelCommand(), list, removing("Remove models", "/models/%s"), runModelCommand())
}

// modelFlags are a model's settings on the command line.
type modelFlags struct {
	settings  model.Settings
	labels    string
	mean, std []string
}

func (f *modelFlags) declare(flags *pflag.FlagSet) {
	flags.StringVar(&f.labels, "labels", "", "a `FILE` with one label a line, or a Hugging Face config.json")
	flags.StringVar(&f.settings.Format, "format", "", "onnx, gguf, or for libvaccel torch, tflite or tvm (default: by the file's name)")
	flags.StringVar(&f.settings.Result, "result", "", "what the output means: classes, boxes, text or regions (default: by its shape)")
	flags.StringVar(&f.settings.Layout, "layout", "", "of a detector's outputs: "+strings.Join(model.Layouts, ", ")+" (default: by their shapes)")
	flags.Var(shareFlag{&f.settings.Score}, "score", "that a box must exceed, such as 0.4")
	flags.Var(shareFlag{&f.settings.Overlap}, "overlap", "the intersection over union with a better box, above which a box is dropped")
	flags.StringVar(&f.settings.Detector, "detector", "", "the `MODEL` that finds the lines which this one reads")
	flags.StringVar(&f.settings.Size, "size", "", "the `WIDTHxHEIGHT` that pictures are brought to, where the model does not say")
	flags.StringVar(&f.settings.Fit, "fit", "", "how: stretch, crop, crop-floor, pad, letterbox or within")
	flags.Var(shareFlag{&f.settings.Crop}, "crop", "how much of the picture's middle is kept, such as 0.875")
	flags.StringVar(&f.settings.Resample, "resample", "", "the filter: bilinear, bicubic, lanczos, nearest or opencv")
	flags.StringVar(&f.settings.Order, "order", "", "of the channels: rgb or bgr")
	flags.StringSliceVar(&f.mean, "mean", nil, "one or three `NUMBERS` to subtract from pixels that run from 0 to 1")
	flags.StringSliceVar(&f.std, "std", nil, "one or three `NUMBERS` to divide them by")
	flags.IntVar(&f.settings.Context, "context", 0, "the `TOKENS` that a language model's prompt and answer may have together (default: at most 4096)")
}

// read returns the settings for the model in the file at path.
func (f *modelFlags) read(path string) (api.NewModel, error) {
	given, err := f.parse(path)
	if err == nil {
		given.Settings, given.Labels, err = model.WithConfigs(path, given.Settings, given.Labels)
	}
	return given, err
}

// parse returns what the flags themselves say, of a model whose file has that name.
func (f *modelFlags) parse(name string) (given api.NewModel, err error) {
	given.Settings = f.settings
	given.Settings.Format = cmp.Or(f.settings.Format, model.FormatOf(name))
	if given.Settings.Mean, err = modelNumbers("mean", f.mean); err != nil {
		return given, err
	}
	if given.Settings.Std, err = modelNumbers("std", f.std); err != nil {
		return given, err
	}
	if f.labels != "" {
		file, err := openFile(f.labels)
		if err != nil {
			return given, err
		}
		defer file.Close()
		if given.Labels, err = model.ReadLabels(file); err != nil {
			return given, fmt.Errorf("%s: %w", f.labels, err)
		}
	}
	err = given.Settings.Validate()
	return given, err
}

func modelNumbers(flag string, written []string) ([]model.Number, error) {
	var numbers []model.Number
	for _, word := range written {
		var number model.Number
		if number.UnmarshalText([]byte(word)) != nil {
			return nil, fmt.Errorf("--%s: %q is not a number (write 0.5, or 0.485,0.456,0.406)", flag, word)
		}
		numbers = append(numbers, number)
	}
	return numbers, nil
}

func addModelCommand() *cobra.Command {
	const short = "Check that a model loads, and keep a copy of it"
	var flags modelFlags
	cmd := printing("add NAME FILE", short, 2, func(ctx context.Context, node *api.Client, args []string) (api.Model, error) {
		given, err := flags.read(args[1])
		if err := cmp.Or(model.CheckName(args[0]), err); err != nil {
			return api.Model{}, err
		}
		files, err := gatherModel(args[1], given.Settings.Format)
		if err != nil {
			return api.Model{}, err
		}
		defer files.Close()
		given.Manifest = files.Manifest
		return node.AddModel(ctx, args[0], given, files.Write)
	}, func(m api.Model) { showModel(m) })
	cmd.Example = "  hutch model add lines det.onnx\n  hutch model add ocr rec.onnx --labels keys.txt --detector lines"
	flags.declare(cmd.Flags())
	return cmd
}

// gatherModel finds a model's files, and names those that the command line does not.
func gatherModel(path, format string) (*model.Files, error) {
	file, err := openFile(path)
	if err != nil {
		return nil, err
	}
	files, err := model.Gather(file, format)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	for _, part := range files.Weights {
		say("with the weights in %s, %s", part.Name, byteCount(part.Size))
	}
	return files, nil
}

func showModel(m api.Model, more ...[]string) {
	fmt.Println(m.Name, byteCount(m.Size), m.Digest)
	rows := [][]string{{"runs on", m.Provider}}
	for i, tensors := range [][]tensor.Tensor{m.Inputs, m.Outputs} {
		for _, t := range tensors {
			rows = append(rows, []string{[]string{"input", "output"}[i], t.Name + " " + t.String()})
		}
	}
	if m.Pictures != "" {
		rows = append(rows, []string{"pictures", m.Pictures})
	}
	table(append(rows, more...)...)
}

func runModelCommand() *cobra.Command {
	const short = "Give a model a picture, as a task would"
	return printing("run NAME FILE", short, 2, func(ctx context.Context, node *api.Client, args []string) (api.ModelResult, error) {
		return uploadFile[api.ModelResult](ctx, node, http.MethodPost, api.Path("/models/%s/run", args[0]), nil, args[1])
	}, func(result api.ModelResult) {
		if result.Boxes == nil || len(result.Boxes) > 0 { // a detector prints a line for each box, and so none without any
			fmt.Println(text.Block(result.Text))
		}
	})
}

func uploadFile[Answer any](ctx context.Context, node *api.Client, method, route string, head any, path string) (answer Answer, err error) {
	file, err := openFile(path)
	if err != nil {
		return answer, err
	}
	defer file.Close()
	err = node.Upload(ctx, method, route, head, func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	}, &answer)
	return answer, err
}
