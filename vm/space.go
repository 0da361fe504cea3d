package vm

import "context"

type spaceKey struct{}

// WithSpace returns a context under which a Driver calls claim before it stores a template, with the template's estimated size.
func WithSpace(ctx context.Context, claim func(bytes int64) error) context.Context {
	return context.WithValue(ctx, spaceKey{}, claim)
}

// ClaimSpace is for a Driver to call. It must hold no lock that its Prune needs, since the claim may prune.
func ClaimSpace(ctx context.Context, bytes int64) error {
	if claim, ok := ctx.Value(spaceKey{}).(func(int64) error); ok {
		return claim(bytes)
	}
	return nil
}
