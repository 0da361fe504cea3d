package queue

import (
	"context"

	"github.com/hutch/hutch/agent/internal/taskstore"
)

var SizeClass = sizeClass

func (q *Queue) Admit(ctx context.Context) (waiting bool) {
	return q.admit(ctx, nil, &openProposals{store: q.Proposals})
}

func (q *Queue) Ready() ([]taskstore.Record, error) {
	open := &openProposals{store: q.Proposals}
	err := open.refresh()
	return q.ready(open), err
}
