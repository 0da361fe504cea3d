package server

import (
	"net/http"
	"slices"

	"github.com/hutch/hutch/internal/api"
)

type route struct {
	pattern string
	needs   role
	handler handler
}

func allRoutes() []route {
	return slices.Concat(coreRoutes(), approvalRoutes(), sandboxRoutes(), scheduleRoutes(), modelRoutes(), powerRoutes(), consoleRoutes(), doctorRoutes(), fleetRoutes())
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	for _, route := range allRoutes() {
		mux.Handle(route.pattern, s.handle(route.needs, route.handler))
	}
	return mux
}

func coreRoutes() []route {
	return []route{
		{"GET /v1/status", anyRole, (*call).status},
		{"POST /v1/stop", roleAdmin, (*call).stop},

		{"POST /v1/tasks", roleRun, (*call).submit},
		{"GET /v1/tasks", anyRole, (*call).listTasks},
		{"GET /v1/tasks/{task}", anyRole, seen(func(_ *call, task api.Task) (any, error) { return task, nil })},
		{"GET /v1/tasks/{task}/events", anyRole, seen((*call).events)},
		{"GET /v1/tasks/{task}/outputs", anyRole, seen((*call).outputs)},
		{"GET /v1/tasks/{task}/checkpoints", anyRole, seen((*call).checkpoints)},
		{"POST /v1/tasks/{task}/cancel", anyRole, owned((*call).cancel)},
		{"POST /v1/tasks/{task}/rewind", roleRun, owned(and((*call).rewind))},
		{"POST /v1/tasks/{task}/fork", roleRun, owned(and((*call).fork))},
		{"POST /v1/tasks/{task}/exec", roleRun, owned(and((*call).exec))},
		{"POST /v1/tasks/{task}/input", roleRun, owned((*call).input)},
		{"GET /v1/tasks/{task}/files", roleRun, owned((*call).copyFrom)},
		{"PUT /v1/tasks/{task}/files", roleRun, owned((*call).copyTo)},
		{"POST /v1/tasks/{task}/secrets", roleRun, owned(and((*call).lend))},
		{"POST /v1/tasks/{task}/grants", roleAdmin, owned(and((*call).grant))},
		{"POST /v1/tasks/{task}/commit", roleAdmin, owned((*call).commitImage)},
		{"POST /v1/prune", roleAdmin, with((*call).prune)},

		{"GET /v1/backup", roleAdmin, (*call).backup},
		{"GET /v1/audit", roleAdmin, (*call).audit},
		{"GET /v1/secrets", anyRole, (*call).listSecrets},
		{"POST /v1/secrets", roleAdmin, with((*call).setSecret)},
		{"DELETE /v1/secrets/{name}", roleAdmin, (*call).removeSecret},
		{"GET /v1/hosts", roleAdmin, (*call).listHosts},
		{"PUT /v1/hosts/{name}", roleAdmin, with((*call).setHost)},
		{"DELETE /v1/hosts/{name}", roleAdmin, (*call).removeHost},
		{"GET /v1/policy", roleAdmin, (*call).policy},
		{"GET /v1/images", anyRole, (*call).listImages},
		{"PUT /v1/images/{name}", roleAdmin, (*call).importImage},
		{"DELETE /v1/images/{name}", roleAdmin, (*call).removeImage},
	}
}
