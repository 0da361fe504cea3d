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
	action, isPlain, err := awsAction(r, query)
	if err != nil {
		return Operation{}, err
	}
	if action == "" {
		return classifyREST(r, service), nil
	}
	op := Operation{Action: service + ":" + action}
	isRead := isPlain && isListed("read", service, action)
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

// awsAction returns the action that a request names in any protocol, or "". isPlain says
// that the request has just that protocol's form, so that no server takes it for another.
func awsAction(r Request, query url.Values) (action string, isPlain bool, err error) {
	mediaType, _, _ := mime.ParseMediaType(r.header("Content-Type"))
	inURL := actionsIn(query)
	names := slices.Clone(inURL)
	isPost := r.Method == "POST" && r.Query == ""
	isPlain = r.Path == "/" && r.Method == "GET" && !r.hasBody()
	if mediaType == formType {
		form, err := url.ParseQuery(string(r.Body))
		if err = cmp.Or(r.checkText(formType), err); err != nil {
			return "", false, fmt.Errorf("its form cannot be read: %.200s", err.Error())
		}
		names, isPlain = append(names, actionsIn(form)...), isPlain || r.Path == "/" && isPost
	}
	if target := r.header("X-Amz-Target"); target != "" {
		if strings.Contains(target, ",") {
			return "", false, errTwoActions
		}
		names = append(names, target[strings.LastIndexByte(target, '.')+1:])
		isPlain = r.Path == "/" && isPost && strings.HasPrefix(mediaType, "application/x-amz-")
	}
	if operation := cborPath.FindStringSubmatch(r.Path); operation != nil {
		names, isPlain = append(names, operation[1]), isPost && mediaType == "application/cbor"
	}
	switch {
	case len(names) == 0 && r.Path == "/" && r.hasBody():
		return "", false, errors.New("it names no action (send Action in a form, or the header X-Amz-Target)")
	case len(names) == 0:
		return "", false, nil
	case len(names) > 1:
		return "", false, errTwoActions
	case !actionName.MatchString(names[0]):
		return "", false, fmt.Errorf("%.40q is not the name of an action (send one such as DescribeInstances)", names[0])
	}
	return names[0], isPlain, nil
}

var errTwoActions = errors.New("it names more than one action (send one)")

// actionsIn counts an odd spelling twice, so that it is refused.
func actionsIn(parameters url.Values) (names []string) {
	for key, values := range parameters {
		if key == "Action" {
			names = append(names, values...)
		} else if oneOf(bareName(key), "action", "operation") {
			names = append(names, values[0], values[0])
		}
	}
	return names
}

// sensitivePaths are the calls of REST services that hand out credentials or secrets.
var sensitivePaths = []struct{ service, path, action string }{
	{"apigateway", "/apikeys", "GetApiKeys"},
	{"codeartifact", "/authorization-token", "GetAuthorizationToken"},
	{"eks-auth", "/assume-role", "AssumeRoleForPodIdentity"},
	{S3, "/accessgrantsinstance/dataaccess", "GetDataAccess"},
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
