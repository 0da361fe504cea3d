package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/agent/internal/replay"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/text"
)

type policyFlags struct {
	printer
	grantFlags
	config, task, replay, body string
	headers                    []string
}

func policyCommand() *cobra.Command {
	var f policyFlags
	const usage = "test [METHOD] URL | infer|source|image NAME | --replay EXPORT"
	const summary = "Judge a request, or an audit export's requests, without sending anything"
	test := command(usage, summary, 0, 2, func(ctx context.Context, node *api.Client, args []string) error {
		if (f.replay == "") == (len(args) == 0) {
			return errors.New("give a URL, or --replay with a file from hutch audit export")
		}
		if len(f.secrets) > 0 {
			return errors.New("--secret has no effect here (put secret: on a line of a task file, and give that with --task)")
		}
		checker, err := f.checker(ctx, node)
		if err != nil {
			return err
		}
		if f.replay != "" {
			return withExport(ctx, node, []string{f.replay}, func(export io.Reader) error { return f.printReplay(checker, export) })
		}
		return f.judgeOne(checker, args)
	})
	test.Long = test.Short + ".\n\nWithout --task or grant flags, the policy alone is asked. The exit code is 1 for a refusal, or if any verdict differs."
	flags := test.Flags()
	flags.StringVar(&f.config, "config", "", "take the policy from this hutch.yaml, not from the node")
	flags.StringVar(&f.task, "task", "", "judge under this task file's grants too")
	flags.StringVar(&f.replay, "replay", "", "list the requests of this export whose verdict would now differ")
	flags.StringVar(&f.body, "body", "", "a file with the request's body, for auto and the protocols that are judged by it")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "a header of the request: 'Name: value'")
	f.add(flags)
	_ = flags.MarkHidden("secret")
	return group("policy", "Try a policy before it matters", f.flag(test))
}

func (f *policyFlags) checker(ctx context.Context, node *api.Client) (checker replay.Checker, err error) {
	var rules []grant.Rule
	if f.task != "" {
		spec, err := readTask(f.task)
		if err != nil {
			return checker, err
		}
		if rules, err = spec.Rules(); err != nil {
			return checker, err
		}
	}
	if rules, err = f.rules(rules); err == nil && (f.task != "" || len(rules) > 0) {
		checker.Task, err = grant.Compile(rules)
	}
	if err == nil {
		checker.Policy, checker.Preapproved, err = f.policy(ctx, node)
	}
	if err == nil && checker.Task == nil && checker.Policy == nil {
		err = errors.New("there is no policy to ask: add one to hutch.yaml, or give --config, --task or grant flags")
		if checker.Preapproved != nil {
			err = errors.New("preapproved allows nothing by itself, and there is no policy: give the task's grants with --task or grant flags")
		}
	}
	return checker, err
}

func (f *policyFlags) policy(ctx context.Context, node *api.Client) (policy, preapproved *grant.Set, err error) {
	if f.config != "" {
		_, err := os.Stat(f.config)
		cfg, loadErr := config.Load(f.config)
		if err := cmp.Or(err, loadErr); err != nil {
			return nil, nil, err
		}
		return cfg.Ceiling(), cfg.PreapprovedLines(), nil
	}
	var rules, waiving []grant.Rule
	if err := cmp.Or(node.Call(ctx, http.MethodGet, "/policy", nil, &rules), node.Call(ctx, http.MethodGet, "/preapproved", nil, &waiving)); err != nil {
		return nil, nil, err
	}
	if preapproved, err = grant.CompilePreapproved(waiving); err == nil && rules != nil {
		policy, err = grant.Compile(rules)
	}
	return policy, preapproved, err
}

func (f *policyFlags) judgeOne(checker replay.Checker, args []string) (err error) {
	words := strings.Fields(strings.Join(args, " "))
	if len(words) == 1 && strings.HasPrefix(strings.ToLower(words[0]), grant.MQTT+"://") {
		words = []string{http.MethodPost, words[0]}
	} else if len(words) == 1 && strings.HasPrefix(strings.ToLower(words[0]), grant.Postgres) {
		words = []string{grant.MethodQuery, words[0]}
	} else if len(words) == 1 {
		words = []string{http.MethodGet, words[0]}
	}
	if len(words) != 2 {
		return errors.New("give a method and a URL")
	}
	request := replay.Request{Method: words[0], URL: words[1], Header: http.Header{}}
	for _, header := range f.headers {
		name, value, _ := strings.Cut(header, ":")
		request.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	if f.body != "" {
		if request.Body, err = readFile(f.body, grant.WholeBodyLimit); err != nil {
			return err
		}
	}
	result := checker.Judge(request)
	if err := f.print(result, func() {
		rows := [][]string{{"Verdict", result.Verdict}, {"Rule", result.Rule}, {"Reason", result.Reason}, {"Secret", result.Secret}}
		if result.Auto != "" {
			rows = append(rows, []string{"Auto", "it goes at once, inside the bounds of " + result.Auto})
			for _, limit := range result.Limits {
				rows = append(rows, []string{"Unless", limit + " is used up"})
			}
		} else if result.Approvers != nil {
			rows = append(rows, []string{"Approvers", fmt.Sprint(*result.Approvers)}, []string{"Missed", result.Missed})
		}
		table(withValues(rows)...)
		if result.Grant != "" {
			fmt.Print("This line would allow it:\n", text.Indent(text.Block(result.Grant), "  "))
		}
	}); err != nil || result.Verdict != string(grant.Deny) {
		return err
	}
	return exit(1)
}

func (f *policyFlags) printReplay(checker replay.Checker, export io.Reader) error {
	report, err := checker.Replay(export)
	if err != nil {
		return err
	}
	say("%d requests replayed, %d differ; %d could not be, since the log keeps no bodies", report.Judged, len(report.Changes), report.Skipped)
	if report.Bounded > 0 {
		say("%d writes that auto approved still match a line with auto; try their bodies with --body", report.Bounded)
	}
	if err := f.print(report.Changes, func() {
		listing("SEQ WAS NOW METHOD URL WHY", func(c replay.Change) []string {
			return []string{fmt.Sprint(c.Seq), c.Was, c.Verdict, c.Method, c.URL, cmp.Or(c.Reason, c.Rule)}
		})(report.Changes)
	}); err != nil || len(report.Changes) == 0 {
		return err
	}
	return exit(1)
}
