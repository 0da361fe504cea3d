package message

const (
	// KindDesired is a desired.Statement, from the admin.
	KindDesired Kind = "desired"
	// KindRemove is a desired.Removal. A node obeys it only as a part of a deployment.
	KindRemove Kind = "remove"
)
