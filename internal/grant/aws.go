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
		if !actionPattern.MatchString(pattern) {
			return yamlfile.At(fmt.Errorf("%q is not an action (write its service too, as in sts:AssumeRole or ec2:Describe*)", clip(pattern)), i)
		}
	}
	return checkGlobs("actions", patterns)
}

// allowsAWSCall is allows for AWS. A pattern only narrows a line. To hand out a secret, or to be a read on the line's word, an action must be spelt out.
func (l *line) allowsAWSCall(s *subject) Class {
	op := s.operation(AWS)
	vouchesByMethod := op.Action == "" && l.methods != nil && l.allowsMethod(s.Method, nil) && !s.overrides
	switch {
	case s.Upgrade != "", !l.listsAction(op.Action), op.Sensitive && !l.spellsOut(op.Action):
		return Deny
	case !op.Write, l.kind == kindRead && (l.spellsOut(op.Action) || vouchesByMethod):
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
