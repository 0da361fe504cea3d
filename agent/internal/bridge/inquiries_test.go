package bridge_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/agent/internal/diagnosis"
	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// boardToAsk is in a fleet, and runs its tasks on fake VMs.
func boardToAsk(t *testing.T, settings string) *board {
	t.Parallel()
	b := newFleet(t, at(testpeer.Mosquitto(t).URL())).join("pi", broker.Options{}, settings)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { b.Run(ctx) })
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	return b
}

func (b *board) finalAnswer(sent view.Command) view.Command {
	b.T.Helper()
	answer, err := b.f.admin.Await(b.T.Context(), sent, time.Now().Add(3*time.Minute))
	b.Must(err)
	return answer
}

// taskIn dispatches a task with further keys, and returns its id once it is in a state.
func (b *board) taskIn(state api.State, keys, script string) string {
	b.T.Helper()
	sent := b.send(message.KindDispatch, message.Dispatch{Task: fmt.Appendf(nil, `{%s "steps": [{"run": %q}]}`, keys, script)})
	b.await(sent, report.Done, "")
	b.awaitTaskIn(sent.ID, state)
	return sent.ID
}

func (b *board) awaitTaskIn(id string, state api.State) {
	b.T.Helper()
	eventually(b.T, "the task is "+string(state), func() bool {
		task, _, _ := b.Tasks.Find(id, taskstore.Everyone)
		return task.State == state
	})
}

// execIn returns the result, and its exit code and output as one text.
func (b *board) execIn(task, script string, timeout int64) (ran diagnosis.Exec, summary string) {
	b.T.Helper()
	answer := b.finalAnswer(b.send(message.KindExec, message.Exec{Task: task, Args: []string{"sh", "-c", script}, Timeout: timeout}))
	result, err := b.f.admin.Result(b.view(), answer)
	if err != nil || json.Unmarshal(result, &ran) != nil || ran.ExitCode == nil {
		b.T.Fatalf("exec %.40q: %s (%s), %s: %v", script, answer.State, answer.Reason, result, err)
	}
	summary = fmt.Sprint(*ran.ExitCode)
	for _, piece := range ran.Output {
		summary += fmt.Sprintf(" %s:%s", piece.Stream, piece.Data)
	}
	return ran, summary
}

func TestExecWorksInRunningParkedAndFailedTasks(t *testing.T) {
	const order = `"grants": [{"write": "http://shop.test/orders"}],`
	b := boardToAsk(t, "policy: [{write: 'http://shop.test/orders'}]\napprovals: {hold: 10ms}\n")
	for state, script := range map[api.State]string{api.Running: "sleep 1000", api.Parked: "curl -d x http://shop.test/orders", api.Failed: "exit 7"} {
		id := b.taskIn(state, order, "echo "+string(state)+" >clue; "+script)
		var ran diagnosis.Exec
		eventually(t, "the task has written its file", func() bool {
			var summary string
			ran, summary = b.execIn(id, "cat clue; echo oh >&2; exit 3", 0)
			return summary == fmt.Sprintf("3 stdout:%s\n stderr:oh\n", state)
		})
		if forked := ran.Fork != ""; forked == (state == api.Running) {
			t.Errorf("in a task that is %s: %+v", state, ran)
		}
		if log, _ := bridge.NewHost(b.Parts).Source(report.KindLog, ran.Fork); log != nil {
			t.Error("the hub would get the fork's output in clear")
		}
		if ran, _ = b.execIn(id, "sleep 1000", 1); *ran.ExitCode != api.ExitTimeout || b.Tasks.Live(ran.Fork) != nil {
			t.Errorf("past its timeout, in a task that is %s: %+v", state, ran)
		}
		b.awaitTaskIn(id, state)
	}
	if b.Records("cat clue") < 3 || b.Records(`"method":"exec"`) < 12 {
		t.Error("the commands are not audited")
	}
}

func TestExecIsBoundedAndOnlyForTheFleetsTasks(t *testing.T) {
	b := boardToAsk(t, "")
	id := b.taskIn(api.Running, "", "sleep 1000")
	line := strings.Repeat("x", 9999)
	ran, _ := b.execIn(id, "echo "+line+" >line;"+strings.Repeat("cat line;", 20)+"exit 3", 0)
	if len(ran.Output[0].Data) != diagnosis.MaxOutput || ran.Omitted != 200_000-diagnosis.MaxOutput || *ran.ExitCode != 3 {
		t.Errorf("%d bytes, %d left out, exit code %d", len(ran.Output[0].Data), ran.Omitted, *ran.ExitCode)
	}
	b.Add("local", 0)
	for reason, body := range map[string]any{
		"no task local from the fleet": message.Exec{Task: "local", Args: []string{"true"}},
		"give a command":               message.Exec{Task: id},
		"at most 1h":                   message.Exec{Task: id, Args: []string{"true"}, Timeout: 1 << 62},
		"for a newer hutch":            map[string]any{"task": id, "args": []string{"true"}, "on": "host"},
	} {
		b.await(b.send(message.KindExec, body), report.Refused, reason)
	}
}

func TestOnlyTheAskerWithTheRoleReadsADiagnosis(t *testing.T) {
	b := boardToAsk(t, "")
	ada := operator.New("", operator.Profile{Name: "ada", Admin: b.f.admin.Admin})
	asAda := *b.f.admin
	asAda.Identity = ada
	give := func(role message.Role) {
		b.Must(b.f.admin.ChangeRoster(t.Context(), func([]message.Operator) ([]message.Operator, error) {
			return []message.Operator{{Name: "ada", Key: ada.Signer.Public(), Roles: []message.Role{role}}}, nil
		}))
	}
	give(message.RoleApprove)
	for kind, role := range map[message.Kind]string{
		message.KindDoctor: "diagnose", message.KindJournal: "diagnose", message.KindConfig: "diagnose", message.KindInventory: "diagnose",
		message.KindExec: "dispatch", message.KindRunSchedule: "dispatch",
	} {
		_, err := asAda.Send(t.Context(), b.view().Address, kind, nil, operator.Data{})
		wantError(t, err, "ada lacks the role "+role)
	}
	give(message.RoleDiagnose)
	b.Must(os.WriteFile(b.Home.Config(), []byte("polcy: []"), 0o600))
	sent, err := asAda.Send(t.Context(), b.view().Address, message.KindConfig, nil, operator.Data{})
	b.Must(err)
	answer := b.finalAnswer(sent)
	if result, err := asAda.Result(b.view(), answer); err != nil || !strings.Contains(string(result), "polcy") {
		t.Errorf("ada reads %s: %v", result, err)
	}
	_, err = b.f.admin.Result(b.view(), answer)
	wantError(t, err, "only the key with which ada signed")
	if b.Records(`"principal":"fleet:ada"`) != 2 {
		t.Error("it is not audited as accepted and done")
	}
}

func TestAScheduleRunsOutOfTurnOnceForEachCommand(t *testing.T) {
	b := boardToAsk(t, "")
	b.taskIn(api.Succeeded, `"name": "tick", "every": "24h",`, "echo tick")
	busy := b.taskIn(api.Running, `"name": "busy", "every": "24h",`, "sleep 1000")
	_, err := b.Queue.Submit(t.Context(), nodetest.Ann, nodetest.Hourly("anns"), strings.NewReader(""))
	b.Must(err)
	for name, reason := range map[string]string{"busy": "has run " + busy, "anns": "is ann's", "tock": "did you mean tick?"} {
		b.await(b.send(message.KindRunSchedule, message.Target{Schedule: name}), report.Refused, reason)
	}
	_, err = b.Schedules.RunNow(t.Context(), nodetest.Bob, "tick", nil)
	wantError(t, err, "is fleet:admin's")

	var run message.Scheduled
	b.Must(json.Unmarshal(b.finalAnswer(b.send(message.KindRunSchedule, message.Target{Schedule: "tick"})).Result, &run))
	b.awaitTaskIn(run.Task, api.Succeeded)
	b.reboot()
	b.ask()
	if tick, err := b.Schedules.Get("tick"); err != nil || tick.Runs != 2 || tick.LastRun != run.Task || time.Duration(tick.NextIn) < 23*time.Hour {
		t.Errorf("the schedule is %+v: %v", tick, err)
	}
}
