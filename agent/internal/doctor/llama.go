package doctor

import (
	"github.com/hutch/hutch/accel"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
)

// checkLlama is no fault while nothing names llama-server, since most nodes run no language model.
func checkLlama(cfg *config.Config) Finding {
	assets, _ := home.Assets() // another check reports that
	program, err := accel.Launch{Assets: assets, Llama: cfg.Infer.Llama}.FindLlama()
	const remedy = "To run them, " + accel.LlamaRemedy + "."
	switch {
	case err == nil:
		return found(OK, "llama-ok", "language models are run by %s", program)
	case cfg.Infer.Llama != "":
		return found(Warning, "llama-not-found", "infer.llama names %s, which is not there, so no language model runs", cfg.Infer.Llama).remedy(remedy)
	}
	return found(Note, "llama-missing", "llama-server is not installed, so no language model runs").remedy(remedy)
}
