package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/testpeer"
)

func TestPorchLightExample(t *testing.T) {
	mosquitto := testpeer.Mosquitto(t)
	n := newNode(t, strings.Replace(readFile(t, "../examples/porch-light/hutch.yaml"), "mqtt://localhost:1883", mosquitto.URL(), 1))
	example, err := filepath.Abs("../examples/porch-light/task.yaml")
	must(t, err)
	contains(t, n.ok("run", example), "porch-light runs on motion")
	contains(t, n.ok("schedule", "ls"), "on motion")
	equal(t, "VMs before a message", len(n.vms()), 0)

	sensor := newDevice(t, broker.Options{URLs: []string{mosquitto.URL()}})
	must(t, sensor.conn.Publish(t.Context(), mqtt.Message{Topic: "doors/front/motion", Payload: []byte("ON")}))
	eventually(t, "the task proposes", func() bool { return len(n.proposals()) == 1 })
	contains(t, n.ok("logs", "-f", "porch-light"), "doors/front/motion says ON")
	contains(t, n.ok("show", "porch-light"), "on motion")
	n.ok("approve", n.proposals()[0].ID)
	eventually(t, "the light is switched", func() bool { return sensor.unread() == 2 })
	equal(t, "the messages", <-sensor.heard+", "+<-sensor.heard, "doors/front/motion ON, doors/front/light/set ON")
}
