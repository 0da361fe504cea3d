package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hutch/hutch/internal/home"
)

// Helpers are programs in lib/hutch/ARCH. They hold what is large and seldom used, so that the node does not link it.
const (
	hubProgram = "hutch-hub"
	mcpProgram = "hutch-mcp"
)

// becomeHelper replaces this process with a helper. It returns only if that fails.
func becomeHelper(name string, args ...string) error {
	assets, err := home.Assets()
	if err != nil {
		return err
	}
	path := filepath.Join(assets, name)
	return cannotStart(path, syscall.Exec(path, append([]string{path}, args...), os.Environ()))
}

// askHelper runs a helper to its end, and returns what it printed. If it fails, that text is the error.
func askHelper(name string, args ...string) (string, error) {
	assets, err := home.Assets()
	if err != nil {
		return "", err
	}
	cmd := exec.Command(filepath.Join(assets, name), args...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	printed := strings.TrimSpace(string(output))
	switch {
	case err == nil:
		return printed, nil
	case cmd.Process == nil:
		return "", cannotStart(cmd.Path, err)
	case printed == "":
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return "", errors.New(printed)
}

func cannotStart(path string, err error) error {
	return fmt.Errorf("start %s: %w (install hutch again, or run make build)", path, err)
}
