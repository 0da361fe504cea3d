package server

import "slices"

type route struct {
	pattern string
	needs   role
	handler handler
}

// handler returns a value to send as JSON, or nil if it has written its own answer or has none.
type handler func(*call) (any, error)

// routes gives each resource's handlers the parts that they use.
func (s *Server) routes() []route {
	return slices.Concat(
		nodeHandlers{s.Node, s.Version, s.Fleet, s.Stop}.routes(),
		taskHandlers{s.Node}.routes(),
		workspaceHandlers{taskHandlers{s.Node}}.routes(),
		portHandlers{taskHandlers{s.Node}}.routes(),
		scheduleHandlers{s.Node.Schedules, s.Node.Tasks}.routes(),
		proposalHandlers{s.Node}.routes(),
		standingHandlers{s.Node}.routes(),
		settingsHandlers{s.Node}.routes(),
		imageHandlers{s.Node}.routes(),
		modelHandlers{s.Node}.routes(),
		powerHandlers{s.Node.Energy}.routes(),
		consoleHandlers{s.Console}.routes(),
		fleetHandlers{s.Fleet}.routes(),
	)
}
