package node

import "github.com/hutch/hutch/accel/model"

// ModelsWith returns the models whose file has a digest.
func (n *Node) ModelsWith(digest string) (found []*model.Model) {
	declared := n.Settings().Models
	for _, name := range n.inference.models.Names(declared) {
		if m, err := n.inference.models.Get(declared, name); err == nil && m.Digest == digest {
			found = append(found, m)
		}
	}
	return found
}

// ModelRoom is the size of the largest model that AddModel takes.
func (n *Node) ModelRoom() int64 { return n.inferOptions(n.Settings()).Memory }

// AddedModel returns nil unless the name has a record that can be read.
func (n *Node) AddedModel(name string) *model.Model {
	m, _ := n.inference.models.Get(nil, name)
	return m
}

// HasModelFile reports whether the file of an added model is there, sound or not.
func (n *Node) HasModelFile(digest string) bool { return n.inference.models.HasFile(digest) }

// ModelDamageFound gets a value when a model's file has turned out to be damaged. It is for one receiver.
func (n *Node) ModelDamageFound() <-chan struct{} { return n.inference.models.DamageFound() }
