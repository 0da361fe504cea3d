package message

// Upgrade has a node run another release of hutch. It has no data: the node fetches those parts of Pack that it lacks.
type Upgrade struct {
	Version string `json:"version"` // a node takes only a higher one than it runs
	Arch    string `json:"arch"`
	Program string `json:"program"` // the SHA-256 of bin/hutch, which tells two builds of one version apart
	Pack    Blob   `json:"pack"`    // as package release writes it
	Index   Blob   `json:"index"`   // the end of Pack
}

// Range is a part of a Blob.
type Range struct {
	Offset int64 `json:"offset"`
	Size   int64 `json:"size"`
}

// IndexRange is where Pack has its index.
func (u Upgrade) IndexRange() Range { return Range{u.Pack.Size - u.Index.Size, u.Index.Size} }
