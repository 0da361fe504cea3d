// Command load makes work for a hub, for make bench.
//
//	load fill HOME RECORDS             adds to the audit log of a node that is stopped
//	load links DIR TOKEN COUNT SECONDS runs links that each add a record a second
package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "load:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	number := func(at int) int {
		n, _ := strconv.Atoi(args[at])
		return n
	}
	switch {
	case len(args) == 3 && args[0] == "fill" && number(2) > 0:
		return fill(args[1], number(2))
	case len(args) == 5 && args[0] == "links" && number(3) > 0 && number(4) > 0:
		return runLinks(args[1], args[2], number(3), number(4))
	}
	return errors.New("give fill HOME RECORDS, or links DIR TOKEN COUNT SECONDS")
}

// read is the record of one read by a task. Its path is random, so that it deflates no better than it should.
func read(task string) audit.Record {
	repo := []string{"shop", "billing", "website", "firmware"}[rand.N(4)]
	path := []string{
		fmt.Sprint("issues/", rand.N(10_000)), fmt.Sprintf("pulls/%d/files", rand.N(10_000)), fmt.Sprintf("commits/%012x", rand.Int64N(1<<48)),
	}[rand.N(3)]
	return audit.Record{
		Kind: audit.Request, Task: task, Method: http.MethodGet, URL: "https://api.git.test/repos/acme/" + repo + "/" + path,
		Verdict: "read", Rule: "read: https://api.git.test/repos/acme/" + repo + "/**", Status: http.StatusOK, Secret: "GIT_TOKEN",
	}
}

func fill(home string, records int) error {
	db, err := store.Open(filepath.Join(home, "hutch.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	log, err := audit.Open(db, home, "")
	if err != nil {
		return err
	}
	const perCommit, perTask = 1000, 50
	var task string
	for done := 0; done < records && err == nil; done += perCommit {
		err = log.Commit(func(tx *audit.Tx) error {
			for i := range min(perCommit, records-done) {
				if i%perTask == 0 {
					task = store.NewID()
				}
				tx.Record(read(task))
			}
			return nil
		})
	}
	return errors.Join(err, log.Close())
}
