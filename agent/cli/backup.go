package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/backup"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/sync/operator"
)

func backupCommand() *cobra.Command {
	var ofHub bool
	source := backup.Source{Kind: backup.Node}
	cmd := command("backup FILE", "Copy the node or the hub, running or not, into one file with its secrets and keys; - is standard output", 1, 1,
		func(ctx context.Context, _ *api.Client, args []string) (err error) {
			if ofHub {
				source.Kind = backup.Hub
			}
			if source.Dir, err = folderOf(source.Kind); err != nil {
				return err
			}
			if err := writePrivately(ctx, args[0], func(ctx context.Context, to io.Writer) error { return takeBackup(ctx, source, to) }); err != nil {
				return err
			}
			say("the backup holds the %s's secrets and private keys, unencrypted: keep it as you would those", source.Kind)
			if ofHub {
				say("it does not hold the admin's key (keep a copy of the folder operator elsewhere)")
			}
			return nil
		})
	cmd.Flags().BoolVar(&ofHub, "hub", false, "the hub in your home, and not the node")
	cmd.Flags().BoolVar(&source.Bulky, "images", false, "also the node's imported images and models")
	cmd.MarkFlagsMutuallyExclusive("hub", "images")
	return cmd
}

func folderOf(kind backup.Kind) (home.Dir, error) {
	if kind == backup.Node {
		return home.Find()
	}
	own, err := home.Own()
	return operator.HubDir(own), err
}

// takeBackup starts no node, since that would set its tasks going.
func takeBackup(ctx context.Context, source backup.Source, to io.Writer) error {
	stream, err := api.NewClient(source.Dir.Dial).Open(ctx, http.MethodGet, fmt.Sprint("/backup?images=", source.Bulky), nil, nil)
	if noNode(err) {
		return source.Write(to)
	} else if err != nil {
		return err
	}
	defer stream.Close()
	_, err = io.Copy(to, stream)
	return err
}

// writePrivately replaces a file only with a whole one, which only its owner can read.
func writePrivately(ctx context.Context, path string, write func(context.Context, io.Writer) error) error {
	if path == "-" {
		if isTerminal(os.Stdout) {
			return errors.New("standard output is a terminal (give a file, or a pipe)")
		}
		return write(ctx, os.Stdout)
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file (give a file's name, or - for standard output)", path)
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT) // so that no part of it stays behind
	defer stop()
	file, err := durable.Create(filepath.Dir(path))
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer file.Discard()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	if err := write(ctx, file); err != nil {
		return err
	}
	return file.Commit(path)
}
