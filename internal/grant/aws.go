package grant

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/protocol"
	"github.com/hutch/hutch/internal/yamlfile"
)

// AWS is the api of lines whose requests are classified by their AWS action.
const AWS = "aws"

var actionPattern = regexp.MustCompile(`^[\w.*-]+:[\w*]+$`)

func checkActions(patterns []string) error {
	for i, pattern := range patterns {
		if err := checkAction(pattern); err != nil {
			return yamlfile.At(err, i)
		}
	}
	return checkGlobs("actions", patterns)
}

// signedAs has the services whose name in IAM is not the one that their requests are signed for.
var signedAs = map[string]string{"cloudwatch": "monitoring", "tag": "tagging"}

// checkAction refuses what would match no request, since a deny line with that would only seem to protect.
func checkAction(pattern string) error {
	service, name, _ := strings.Cut(strings.ToLower(pattern), ":")
	switch {
	case !actionPattern.MatchString(pattern):
		return fmt.Errorf("%q is not an action (write its service too, as in sts:AssumeRole or ec2:Describe*)", clip(pattern))
	case service == protocol.S3 && !protocol.IsNamedS3Action(service+":"+name):
		return fmt.Errorf("%q matches nothing, since requests to S3 name no action (use methods and URLs)", clip(pattern))
	case signedAs[service] != "":
		return fmt.Errorf("%q matches nothing, since that service is signed for as %s (write %[2]s:%s)", clip(pattern), signedAs[service], name)
	}
	return nil
}

// allowsAWSCall is allows for AWS. A pattern only narrows a line. To hand out a secret, or to be a read on the line's word, an action must be spelt out.
func (l *line) allowsAWSCall(s *subject) Class {
	op := s.operation(AWS)
	vouchesByMethod := op.Action == "" && l.methods != nil && l.allowsMethod(s.Method, nil) && !s.overrides
	switch {
	case s.Upgrade != "" || !l.listsAction(op.Action):
		return Deny
	case op.Sensitive && !l.spellsOut(op.Action):
		return Deny
	case !op.Write:
		return Read
	case l.kind == kindRead && (l.spellsOut(op.Action) || vouchesByMethod):
		return Read
	case l.kind == kindWrite && l.allowsMethod(s.Method, nil):
		return Write
	}
	return Deny
}

// listsAction is true for a line without actions. Like IAM, it ignores letter case.
func (l *line) listsAction(action string) bool {
	return l.rule.Actions == nil || slices.ContainsFunc(l.rule.Actions, func(glob string) bool { return matchGlob(foldCase(glob), foldCase(action)) })
}

// deniesAction takes a request that names no action, as in a REST service, for any action of its service.
func (l *line) deniesAction(s *subject) bool {
	if action := s.operation(AWS).Action; action != "" {
		return l.listsAction(action)
	}
	signed, _ := s.AWSScope()
	return slices.ContainsFunc(l.rule.Actions, func(glob string) bool {
		service, _, _ := strings.Cut(glob, ":")
		return signed.Service != protocol.S3 && signed.Service != "" && matchGlob(foldCase(service), foldCase(signed.Service))
	})
}

func (l *line) spellsOut(action string) bool {
	return slices.ContainsFunc(l.rule.Actions, func(name string) bool { return strings.EqualFold(name, action) })
}

// awsLines are the candidates for a request to AWS.
func (c scope) awsLines(url string) []Rule {
	op := c.operation(AWS)
	read, write := Rule{Read: url, API: AWS}, Rule{Write: c.Method + " " + url, API: AWS}
	if op.Action != "" {
		write.Write, read.Actions, write.Actions = url, []string{op.Action}, []string{op.Action}
	} else if strings.Contains(c.Query, "upload") { // a multipart upload has several methods
		write.Write = url
	}
	if op.Write {
		return []Rule{write}
	}
	return []Rule{read}
}

// AWSScope returns what the client has signed the request for, if it has used SigV4.
func (r *Request) AWSScope() (protocol.AWSScope, bool) {
	return protocol.ReadAWSScope(strings.Join(r.Header["Authorization"], ","))
}

// IsPlainS3 reports whether the request is one to S3 that a line can judge by its method alone.
func (r *Request) IsPlainS3() bool {
	scope, _ := r.AWSScope()
	op := protocol.Classify(AWS, r.forProtocol())
	return cmp.Or(scope.Service, protocol.S3) == protocol.S3 && op.Problem == "" && !op.Sensitive
}

// IsAWS reports whether r's origin has a line with api: aws, so that its verdict depends on the service that it is signed for.
func IsAWS(task, policy *Set, r *Request) bool {
	return slices.ContainsFunc([]*Set{task, policy}, func(set *Set) bool { return set != nil && set.scope(newSubject(r)).originAPI == AWS })
}
