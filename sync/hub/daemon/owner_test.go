package daemon

import (
	"testing"

	"github.com/hutch/hutch/internal/httpapi/openapitest"
)

func TestOpenAPIHasEveryRouteOfTheSocket(t *testing.T) {
	routes := map[string]openapitest.Route{}
	for _, route := range ownerRoutes(nil, nil) {
		routes[route.pattern] = openapitest.Route{Role: "owner", Takes: route.takes}
	}
	openapitest.Check(t, "../../../docs/openapi.yaml", "owner", routes)
}
