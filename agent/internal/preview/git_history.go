package preview

import (
	"github.com/hutch/hutch/agent/internal/preview/internal/gitpack"
	"github.com/hutch/hutch/internal/protocol"
)

const (
	maxWalk     = 5000 // commits in one walk
	maxTagDepth = 5
)

// What an update does to a ref's history.
const (
	fastForward    = "fast-forward"
	forced         = "FORCED: it drops commits"
	unknownHistory = "not known to be a fast-forward"
)

// update is a ref that is created or moved, and what is known of its history.
type update struct {
	protocol.Command
	tags    []gitpack.ID // annotated ones, between New and tip
	tip     gitpack.ID   // the new commit
	base    gitpack.ID   // the commit to compare tip with, or "" for none
	commits []gitpack.ID // those that the ref gains, nearest first
	unseen  []gitpack.ID // where the walk from tip had to stop
	history string
}

func trace(store *gitpack.Store, command protocol.Command) update {
	u := update{Command: command, history: unknownHistory}
	u.tip, u.tags = peel(store, command.New)
	if isAbsent(command.Old) {
		u.commits, u.unseen = walk(store, u.tip, func(id gitpack.ID) bool { return !store.Pushed(id) })
		u.base = forkPoint(store, u.tip)
		return u
	}

	u.base, _ = peel(store, command.Old)
	had := map[gitpack.ID]bool{}
	read, unread := walk(store, u.base, func(gitpack.ID) bool { return false })
	for _, id := range append(read, unread...) {
		had[id] = true
	}
	keepsOld := false
	u.commits, u.unseen = walk(store, u.tip, func(id gitpack.ID) bool {
		keepsOld = keepsOld || id == u.base
		return had[id]
	})
	if keepsOld {
		u.history = fastForward
	} else if len(u.unseen) == 0 {
		u.history = forced
	}
	return u
}

// ends returns the two commits whose files are compared, if there are two.
func (u update) ends() []gitpack.ID {
	if u.base == u.tip {
		return nil
	}
	return []gitpack.ID{u.base, u.tip}
}

// openHistory returns the commits whose ancestors must be fetched to tell what the ref gains and loses.
func (u update) openHistory() []gitpack.ID {
	if len(u.unseen) == 0 || isAbsent(u.Old) {
		return nil
	}
	return append([]gitpack.ID{u.base}, u.unseen...)
}

// peel follows annotated tags to what they name.
func peel(store *gitpack.Store, id gitpack.ID) (target gitpack.ID, tags []gitpack.ID) {
	for range maxTagDepth {
		tag, err := store.Tag(id)
		if err != nil {
			break
		}
		id, tags = tag.Target, append(tags, id)
	}
	return id, tags
}

// walk returns the commits that can be reached from tip without passing a stop,
// and those at which it could go no further.
func walk(store *gitpack.Store, tip gitpack.ID, isStop func(gitpack.ID) bool) (read, unread []gitpack.ID) {
	queued := map[gitpack.ID]bool{tip: true}
	for queue := []gitpack.ID{tip}; len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		if isStop(id) {
			continue
		}
		commit, err := store.Commit(id)
		if err != nil || len(queued)+len(commit.Parents) > maxWalk {
			unread = append(unread, id)
			continue
		}
		read = append(read, id)
		for _, parent := range commit.Parents {
			if !queued[parent] {
				queued[parent] = true
				queue = append(queue, parent)
			}
		}
	}
	return read, unread
}

// forkPoint follows first parents to a commit that the server already has. It
// returns "" where the history starts inside the push.
func forkPoint(store *gitpack.Store, id gitpack.ID) gitpack.ID {
	for store.Pushed(id) {
		commit, err := store.Commit(id)
		if err != nil || len(commit.Parents) == 0 {
			return ""
		}
		id = commit.Parents[0]
	}
	return id
}
