package vmtest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hutch/hutch/vm/channel"
)

// process is a script on its way. It can be saved between two statements, or in a sleep or a curl, which then begins again.
type process struct {
	Script  []string // the statements that are left; the first is running
	Output  []byte   // all its records, as they go on the channel
	Request uint64   // the id of the request whose answer it waits for, or 0
}

// This package's own test fills these with what only the conformance suite asks of a guest.
var (
	morePrograms map[string]func(g *guest, args []string, input []byte) []byte
	setAnswers   map[string]func(*guest) string // by statement
)

// spawn needs the lock, and returns the new process's id. A statement ends at ";" or after "&". There is no quoting, and there are no variables.
func (g *guest) spawn(script string) int {
	p := &process{Script: strings.Split(strings.ReplaceAll(script, "& ", "&;"), ";")}
	g.Processes = append(g.Processes, p)
	go g.run(p)
	return len(g.Processes) - 1
}

// run goes on until the script ends or, as under sh -e, a statement fails.
func (g *guest) run(p *process) {
	g.lock()
	defer g.unlock()
	for len(p.Script) > 0 && g.ctx.Err() == nil {
		g.statements.Add(1)
		code := g.statement(p, p.Script[0])
		p.Script = p.Script[1:]
		if code != 0 || len(p.Script) == 0 {
			exit, _ := json.Marshal(channel.Exit{Code: code, HasOut: len(g.list(channel.OutDir)) > 0})
			p.Script = nil
			p.print(channel.Exited, exit)
		}
	}
}

func (p *process) print(typ channel.RecordType, data []byte) {
	for piece := range slices.Chunk(data, channel.MaxRecord) {
		p.Output = channel.Record{Type: typ, Data: piece}.Append(p.Output)
	}
}

// statement runs a pipeline, which may end in "&", ">FILE" or ">>FILE", and returns its exit code.
func (g *guest) statement(p *process, line string) (code int) {
	if line, background := strings.CutSuffix(line, "&"); background {
		g.spawn(line)
		return 0
	}
	if answer := setAnswers[strings.TrimSpace(line)]; answer != nil {
		p.print(channel.Stdout, []byte(answer(g)))
		return 0
	}
	line, target, redirected := strings.Cut(line, ">")
	var data []byte
	for command := range strings.SplitSeq(line, "|") {
		data, code = g.command(p, strings.Fields(command), data)
	}
	target, appends := strings.CutPrefix(strings.TrimSpace(target), ">")
	switch {
	case code != 0 || target == "&2":
		p.print(channel.Stderr, data)
	case !redirected:
		p.print(channel.Stdout, data)
	case appends:
		g.Files[absolute(target)] = slices.Concat(g.Files[absolute(target)], data)
	default:
		g.Files[absolute(target)] = data
	}
	return code
}

func absolute(file string) string {
	if path.IsAbs(file) {
		return file
	}
	return path.Join(channel.TaskDir, file)
}

// command knows each program only in the form that the comment beside it shows.
func (g *guest) command(p *process, args []string, input []byte) (output []byte, code int) {
	last := args[len(args)-1]
	number, _ := strconv.ParseFloat(last, 64)
	switch args[0] {
	case "exit": // exit CODE, other than 0
		code = int(number)
	case "echo": // echo WORD...
		output = fmt.Appendln(nil, strings.Join(args[1:], " "))
	case "cat": // cat FILE
		output = g.Files[absolute(last)]
	case "sleep": // sleep SECONDS
		g.unlock()
		defer g.lock()
		select {
		case <-time.After(time.Duration(number * float64(time.Second))):
		case <-g.ctx.Done():
		}
	case "curl": // curl URL, or curl -d BODY URL
		return g.curl(p, args)
	default:
		if program := morePrograms[args[0]]; program != nil {
			return program(g, args[1:], input), 0
		}
		return fmt.Appendln(nil, args[0]+": not found"), 127
	}
	return output, code
}

// curl prints the reply's body, and fails as with --fail-with-body. Like hutch-guest, it asks again by id after a restore.
func (g *guest) curl(p *process, args []string) (output []byte, code int) {
	intro := channel.Request{ID: p.Request, Again: p.Request != 0}
	if !intro.Again {
		g.LastRequest++
		p.Request, intro.ID = g.LastRequest, g.LastRequest
	}
	method, body := http.MethodGet, ""
	if args[1] == "-d" {
		method, body = http.MethodPost, args[2]
	}
	g.unlock()
	status, output, err := g.fetch(intro, method, args[len(args)-1], body)
	g.lock()
	p.Request = 0
	if err != nil {
		return fmt.Appendln(nil, "curl:", err), 56
	}
	if status >= http.StatusBadRequest {
		return output, 22
	}
	return output, 0
}

func (g *guest) fetch(intro channel.Request, method, url, body string) (status int, content []byte, err error) {
	request, err := http.NewRequestWithContext(g.ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	stream, err := g.session.Open(g.ctx, channel.KindHTTP, intro)
	if err != nil {
		return 0, nil, err
	}
	defer stream.Close()
	_ = request.WriteProxy(stream) // the host may answer before it has read all of it
	reply, err := http.ReadResponse(bufio.NewReader(stream), request)
	if err != nil {
		return 0, nil, err
	}
	defer reply.Body.Close()
	content, err = io.ReadAll(reply.Body)
	return reply.StatusCode, content, err
}
