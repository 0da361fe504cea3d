package protocol

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"mime"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// S3 is the name that requests to S3 are signed for.
const S3 = "s3"

// AWSScope is the region and the service that a client has signed a request for. The server refuses any but its own.
type AWSScope struct{ Region, Service string }

var sigV4 = regexp.MustCompile(`^AWS4-HMAC-SHA256 +Credential=[^/,\s]*/\d*/([\w-]{0,64})/([\w.-]{1,64})/aws4_request(,|$)`)

// ReadAWSScope reads an Authorization header.
func ReadAWSScope(authorization string) (scope AWSScope, signed bool) {
	parts := sigV4.FindStringSubmatch(authorization)
	if parts == nil {
		return AWSScope{}, false
	}
	return AWSScope{parts[1], parts[2]}, true
}

// Authorization is that header without a key, a date or a signature, so it is the same each time that a request is tried.
func (s AWSScope) Authorization() string {
	return fmt.Sprintf("AWS4-HMAC-SHA256 Credential=//%s/%s/aws4_request", s.Region, s.Service)
}

// classifyAWS takes an unsigned request for one to S3, which alone serves those.
func classifyAWS(r Request) (Operation, error) {
	query, err := url.ParseQuery(r.Query)
	if err != nil {
		return Operation{}, errQuery
	}
	authorization := r.header("Authorization")
	scope, signed := ReadAWSScope(authorization)
	if !signed && authorization != "" || strings.Count(authorization, "Credential=") > 1 {
		return Operation{}, errors.New("the request is not signed with SigV4 (sign it with the keys in $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY)")
	}
	service := cmp.Or(strings.ToLower(scope.Service), S3)
	if service == S3 || service == "s3express" {
		return classifyS3(r, query)
	}
	action, err := awsAction(r, query)
	if err != nil {
		return Operation{}, err
	}
	if action == "" {
		return classifyREST(r, service), nil
	}
	op := Operation{Action: service + ":" + action}
	isRead := isListed("read", service, action)
	op.Sensitive = isListed("secret", service, action) || !isRead && soundsSensitive.MatchString(action)
	op.Write = op.Sensitive || !isRead
	return op, nil
}

// soundsSensitive covers the services that the list lacks.
var soundsSensitive = regexp.MustCompile(`(?i)^(Batch)?(Get|Create|Generate|Reset|Retrieve|Export)\w*(Credential|Password|Token|SecretValue|AccessKey|KeyPair)`)

//go:embed aws_actions.txt
var awsActionList string

// awsActions has the patterns of the list, by class and service.
var awsActions = sync.OnceValue(func() map[[2]string][]string {
	actions := map[[2]string][]string{}
	for line := range strings.Lines(awsActionList) {
		if words := strings.Fields(line); len(words) > 2 && words[0] != "#" {
			key := [2]string{words[0], words[1]}
			actions[key] = append(actions[key], words[2:]...)
		}
	}
	return actions
})

// isListed ignores letter case for a secret, in case a server does.
func isListed(class, service, action string) bool {
	return slices.ContainsFunc(awsActions()[[2]string{class, service}], func(pattern string) bool {
		name := action
		if class == "secret" {
			pattern, name = strings.ToLower(pattern), strings.ToLower(name)
		}
		matches, _ := path.Match(pattern, name)
		return matches
	})
}

const formType = "application/x-www-form-urlencoded"

var (
	actionName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{0,127}$`)
	cborPath   = regexp.MustCompile(`^/service/[\w.]+/operation/(\w+)$`)
)

// awsAction returns the action that a request names, or "". It must name it once, and have just the form
// of that protocol. Otherwise a server could take it for another action, or for a request to a REST service.
func awsAction(r Request, query url.Values) (string, error) {
	named, err := namedActions(r, query)
	switch {
	case err != nil:
		return "", err
	case len(named) == 0 && r.Path == "/" && r.hasBody():
		return "", errors.New("it names no action (send Action in a form, or the header X-Amz-Target)")
	case len(named) == 0:
		return "", nil
	case len(named) > 1:
		return "", errors.New("it names more than one action (send one)")
	case !actionName.MatchString(named[0].name):
		return "", fmt.Errorf("%.40q is not the name of an action (send one such as DescribeInstances)", named[0].name)
	case !named[0].fitsRequest:
		return "", errors.New("it names an action, but has not the method, path and type of body that go with that (send it as an AWS SDK does)")
	}
	return named[0].name, nil
}

// namedAction is one place in a request that names an action.
type namedAction struct {
	name        string
	fitsRequest bool // the rest of the request is as that place's protocol has it
}

func namedActions(r Request, query url.Values) ([]namedAction, error) {
	mediaType, _, _ := mime.ParseMediaType(r.header("Content-Type"))
	atRoot, isPost := r.Path == "/", r.Method == "POST" && r.Query == ""
	named := actionsIn(query, atRoot && r.Method == "GET" && !r.hasBody())
	if mediaType == formType {
		form, err := url.ParseQuery(string(r.Body))
		if err = cmp.Or(r.checkText(formType), err); err != nil {
			return nil, fmt.Errorf("its form cannot be read: %.200s", err.Error())
		}
		named = append(named, actionsIn(form, atRoot && isPost)...)
	}
	if targets := r.header("X-Amz-Target"); targets != "" {
		for target := range strings.SplitSeq(targets, ",") {
			name := target[strings.LastIndexByte(target, '.')+1:]
			named = append(named, namedAction{name, atRoot && isPost && strings.HasPrefix(mediaType, "application/x-amz-")})
		}
	}
	if operation := cborPath.FindStringSubmatch(r.Path); operation != nil {
		named = append(named, namedAction{operation[1], isPost && mediaType == "application/cbor"})
	}
	return named, nil
}

// actionsIn also finds the odd spellings that some servers take, which never fit.
func actionsIn(parameters url.Values, fitsRequest bool) (named []namedAction) {
	for key, values := range parameters {
		if !oneOf(bareName(key), "action", "operation") {
			continue
		}
		for _, name := range values {
			named = append(named, namedAction{name, fitsRequest && key == "Action"})
		}
	}
	return named
}

// sensitivePaths are the calls of REST services that hand out credentials or secrets.
var sensitivePaths = []struct{ service, path, action string }{
	{"apigateway", "/apikeys", "GetApiKeys"},
	{"codeartifact", "/authorization-token", "GetAuthorizationToken"},
	{"eks-auth", "/assume-role", "AssumeRoleForPodIdentity"},
	{S3, "/accessgrantsinstance/dataaccess", "GetDataAccess"},
	{S3, "/minio/admin/", "MinioAdmin"},
}

// IsNamedS3Action reports whether a request to S3 can have this action, which is in lower case. Other requests to S3 have none.
func IsNamedS3Action(action string) bool {
	return slices.Contains([]string{"s3:createsession", "s3:getdataaccess", "s3:minioadmin"}, action)
}

// classifyREST knows no reads: in such a service, only a line's own methods can vouch for one.
func classifyREST(r Request, service string) Operation {
	decoded, _ := url.PathUnescape(r.Path) // it is canonical
	for _, known := range sensitivePaths {
		if known.service == service && strings.Contains(strings.ToLower(decoded), known.path) {
			return Operation{Write: true, Sensitive: true, Action: service + ":" + known.action}
		}
	}
	return Operation{Write: true}
}
