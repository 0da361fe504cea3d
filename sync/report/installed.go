package report

// Installed is the result of a dispatch that has installed a schedule, and started no run. No task gets the command's id.
type Installed struct {
	Schedule string `json:"schedule"`
}
