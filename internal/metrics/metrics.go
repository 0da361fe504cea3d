// Package metrics writes Prometheus's text format. The numbers are read when
// they are asked for, so the client library would add only its memory.
package metrics

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

// ContentType is that of a Page.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// Page is one scrape. A metric's samples follow it, before the next is declared.
type Page struct{ bytes.Buffer }

// Metric is a name on a Page.
type Metric struct {
	page *Page
	name string
}

// Gauge declares a number that goes up and down.
func (p *Page) Gauge(name, help string) Metric { return p.declare(name, "gauge", help) }

// Counter declares a number that only grows.
func (p *Page) Counter(name, help string) Metric { return p.declare(name, "counter", help) }

func (p *Page) declare(name, kind, help string) Metric {
	fmt.Fprintf(p, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
	return Metric{p, name}
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// Set adds a sample. Labels are names and values in turn.
func (m Metric) Set(value float64, labels ...string) {
	var pairs []string
	for i := 0; i+1 < len(labels); i += 2 {
		pairs = append(pairs, labels[i]+`="`+labelEscapes.Replace(strings.ToValidUTF8(labels[i+1], "\uFFFD"))+`"`)
	}
	name := m.name
	if pairs != nil {
		name += "{" + strings.Join(pairs, ",") + "}"
	}
	fmt.Fprintln(m.page, name, strconv.FormatFloat(value, 'f', -1, 64))
}

// Bool is 1 for true.
func Bool(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
