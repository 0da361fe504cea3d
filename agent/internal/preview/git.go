package preview

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/hutch/hutch/agent/internal/preview/internal/gitpack"
	"github.com/hutch/hutch/internal/protocol"
	"github.com/hutch/hutch/internal/text"
)

const (
	maxShownRefs    = 10 // the rest are only listed
	maxShownCommits = 30 // for each ref
	maxShownMessage = 1 << 10
	maxUnzippedPush = 8 << 20
)

// Git shows a push. A pack seldom holds the old side of a diff, so Git reads that
// through git-upload-pack, unless do is nil. It says what it could not show. Any
// write other than a push is shown as by Body.
func Git(ctx context.Context, do Doer, w Write) Preview {
	repository, isPush := strings.CutSuffix(w.URL.EscapedPath(), "/git-receive-pack")
	if !isPush {
		return Body(w)
	}
	g, err := readPush(w)
	if err != nil {
		var p page
		p.linef("The push cannot be read: %v. Body:", err)
		p.quote(describeBody(w, maxShownBody))
		return p.preview("")
	}
	if do != nil {
		ctx, cancel := context.WithTimeout(ctx, maxWait)
		defer cancel()
		g.fetchBases(ctx, &upstream{do: do, write: w, repository: repository, budget: maxFetched})
	}
	g.show()
	return g.preview("")
}

// gitPreview holds the state of one push's preview while it is being written.
type gitPreview struct {
	page
	push     protocol.Push
	store    *gitpack.Store
	packErr  error // why only a part of the pack is in store
	fetchErr error // the first failure to read from the server
}

func readPush(w Write) (*gitPreview, error) {
	body, isCut := w.body(), false
	if isGzip(w.Header) {
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return nil, err
		}
		plain, cut, err := readUpTo(unzipped, maxUnzippedPush)
		body, isCut = inMemory(plain), cut || err != nil
	}
	push, err := protocol.ReadPush(body)
	if err != nil {
		return nil, err
	}
	g := &gitPreview{push: push, store: gitpack.NewStore(push.Commands[0].New)}
	start, _ := body.Seek(0, io.SeekCurrent) // cannot fail
	if start < body.Size() {
		g.packErr = g.store.AddPushed(io.NewSectionReader(body, start, body.Size()-start))
	}
	if isCut {
		g.packErr = errors.New("its gzip is damaged or holds more than 8 MiB")
	}
	return g, nil
}

func inMemory(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// updates traces the refs that are shown in detail, through the objects at hand.
func (g *gitPreview) updates() []update {
	var updates []update
	for _, command := range g.push.Commands {
		if !isAbsent(command.New) && len(updates) < maxShownRefs {
			updates = append(updates, trace(g.store, command))
		}
	}
	return updates
}

// show puts every list before any patch, so that a long patch cannot push a name off the page.
func (g *gitPreview) show() {
	updates := g.updates()
	g.showRefs(updates)
	for _, option := range g.push.Options {
		g.linef("Push option: %s", text.Line(option))
	}
	comparisons := make([]*comparison, len(updates))
	for i, u := range updates {
		comparisons[i] = compare(g.store, u)
	}
	g.showGaps(comparisons)
	for i, u := range updates {
		g.linef("\nOn %s:", brief(u.Ref))
		g.showFiles(u, comparisons[i])
		g.showCommits(u)
	}
	for i, u := range updates {
		if len(comparisons[i].files) > 0 {
			g.linef("\nPatch for %s:", brief(u.Ref))
			g.showPatch(comparisons[i])
		}
	}
}

func (g *gitPreview) showRefs(updates []update) {
	var deletions []string
	for _, command := range g.push.Commands {
		if isAbsent(command.New) {
			deletions = append(deletions, "  delete "+brief(command.Ref)+" (was "+short(command.Old)+")")
		}
	}
	g.linef("Push to %s, with %s:", count(len(g.push.Commands), "ref"), count(len(deletions), "deletion"))
	for _, deletion := range deletions {
		g.linef("%s", deletion)
	}
	for _, command := range g.push.Commands {
		history := "not looked into"
		if i := slices.IndexFunc(updates, func(u update) bool { return u.Command == command }); i >= 0 {
			history = updates[i].history
		}
		switch {
		case isAbsent(command.New):
		case isAbsent(command.Old):
			g.linef("  create %s at %s", brief(command.Ref), short(command.New))
		default:
			g.linef("  update %s %s..%s (%s)", brief(command.Ref), short(command.Old), short(command.New), history)
		}
	}
	if len(g.push.Commands)-len(deletions) > len(updates) {
		g.linef("[commits and files are shown for the first %d refs only]", maxShownRefs)
	}
}

// showGaps lists what the push carries and the patch does not show.
func (g *gitPreview) showGaps(comparisons []*comparison) {
	if g.packErr != nil {
		g.linef("[a part of the pack is not shown: %v]", g.packErr)
	}
	if g.fetchErr != nil {
		g.linef("[not all old versions could be read from the server: %s]", brief(g.fetchErr.Error()))
	}
	if deltas, _ := g.store.Unresolved(); deltas > 0 {
		g.linef("[not shown: %s in the pack, too large or built on objects that are not at hand]", count(deltas, "delta"))
	}
	inPatch := map[gitpack.ID]bool{}
	for _, c := range comparisons {
		for _, file := range c.files {
			inPatch[file.after.ID] = true
		}
	}
	if others := slices.DeleteFunc(g.store.PushedBlobs(), func(id gitpack.ID) bool { return inPatch[id] }); len(others) > 0 {
		g.linef("[not shown: %s in the pack but not in the patch, such as those of commits in between]", count(len(others), "file version"))
	}
}

func (g *gitPreview) showCommits(u update) {
	for _, id := range u.tags {
		if tag, err := g.store.Tag(id); err == nil {
			g.linef("tag %s by %s", short(id), brief(tag.Tagger))
			g.showMessage(tag.Message)
		}
	}
	for _, id := range u.commits[:min(len(u.commits), maxShownCommits)] {
		commit, err := g.store.Commit(id)
		if err != nil {
			g.linef("commit %s [not shown: %v]", short(id), err)
			continue
		}
		g.linef("commit %s by %s", short(id), brief(commit.Author))
		if commit.Committer != commit.Author {
			g.linef("committed by %s", brief(commit.Committer))
		}
		g.showMessage(commit.Message)
	}
	if more := len(u.commits) - maxShownCommits; more > 0 {
		g.linef("[not shown: %d or more further commits]", more)
	}
	if len(u.unseen) > 0 && !isAbsent(u.Old) {
		g.linef("[not shown: any commits from %s back, which are not in the push]", short(u.unseen[0]))
	}
}

func (g *gitPreview) showMessage(message string) {
	g.quote(text.Clip(message, maxShownMessage))
	if more := len(message) - maxShownMessage; more > 0 {
		g.linef("[cut: %d more bytes of this message]", more)
	}
}

func isAbsent(id gitpack.ID) bool { return strings.Trim(id, "0") == "" }

func short(id gitpack.ID) string { return id[:min(len(id), 12)] }
