package protocol

import (
	"strings"
	"testing"
)

func awsRequest(service, request, contentType, target, body string) Request {
	method, place, _ := strings.Cut(request, " ")
	path, query, _ := strings.Cut(place, "?")
	r := Request{Method: method, Path: path, Query: query, Body: []byte(body)}
	r.Header = map[string][]string{"Content-Type": {contentType}, "X-Amz-Target": {target}}
	if service != "" {
		r.Header["Authorization"] = []string{AWSScope{"eu-west-1", service}.Authorization()}
	}
	return r
}

func TestAWS(t *testing.T) {
	const form, amzJSON = formType + "; charset=utf-8", "application/x-amz-json-1.1"
	for _, c := range [][6]string{
		{"s3", "GET /b/k?versionId=1&x-id=GetObject", "", "", "", "read"},
		{"", "HEAD /b/k", "", "", "", "read"},
		{"s3", "GET /b?list-type=2&prefix=a%2F", "", "", "", "read"},
		{"s3", "POST /b/k?select&select-type=2", "", "", "", "read"},
		{"s3", "POST /b?select&select-type=2&delete", "", "", "", "write"},
		{"s3", "GET /b?newFeature", "", "", "", "write"},
		{"s3", "PUT /b/k", "", "", "", "write"},
		{"s3express", "GET /?session", "", "", "", "secret s3:CreateSession"},
		{"s3", "GET /v20180820/accessgrantsinstance/dataaccess", "", "", "", "secret s3:GetDataAccess"},
		{"s3", "POST /", form, "", "Action=AssumeRole", "problem"},
		{"", "GET /?action=CreateUser", "", "", "", "problem"},
		{"s3", "GET /minio/admin/v3/config", "", "", "", "secret s3:MinioAdmin"},
		{"s3", "GET /b?a;b", "", "", "", "problem"},
		{"ec2", "POST /", form, "", "Action=DescribeInstances&Version=1", "read ec2:DescribeInstances"},
		{"ec2", "GET /?Action=RunInstances", "", "", "", "write ec2:RunInstances"},
		{"ec2", "POST /", form, "", "Action=describeInstanceAttribute", "secret ec2:describeInstanceAttribute"},
		{"ec2", "POST /?Action=DescribeInstances", form, "", "Action=RunInstances", "problem"},
		{"ec2", "POST /", form, "", "Action=DescribeInstances&action=RunInstances", "problem"},
		{"ec2", "POST /", form, "", "Action=DescribeInstances;Action=RunInstances", "problem"},
		{"ec2", "POST /?Action=DescribeInstances", "text/plain", "", "Action=RunInstances", "problem"},
		{"ec2", "POST /", "text/plain", "", "Action=RunInstances", "problem"},
		{"sts", "POST /bucket?delete", form, "", "Action=GetCallerIdentity", "problem"},
		{"sts", "POST /", form, "", "Action=AssumeRoleWithSAML", "secret sts:AssumeRoleWithSAML"},
		{"iam", "POST /", form, "", "Action=CreateAccessKey", "secret iam:CreateAccessKey"},
		{"iam", "POST /", form, "", "Action=ListAccessKeys", "read iam:ListAccessKeys"},
		{"dynamodb", "POST /", amzJSON, "DynamoDB_20120810.Query", "{}", "read dynamodb:Query"},
		{"dynamodb", "POST /", amzJSON, "DynamoDB_20120810.ExecuteStatement", "{}", "write dynamodb:ExecuteStatement"},
		{"sqs", "POST /", amzJSON, "AmazonSQS.ReceiveMessage", "{}", "write sqs:ReceiveMessage"},
		{"sqs", "POST /", form, "AmazonSQS.ListQueues", "Action=PurgeQueue", "problem"},
		{"sqs", "POST /", amzJSON, "AmazonSQS.PurgeQueue, AmazonSQS.ListQueues", "{}", "problem"},
		{"secretsmanager", "POST /", amzJSON, "secretsmanager.GetSecretValue", "{}", "secret secretsmanager:GetSecretValue"},
		{"secretsmanager", "POST /", amzJSON, "secretsmanager.ListSecrets", "{}", "read secretsmanager:ListSecrets"},
		{"ecr", "POST /", amzJSON, "E.GetAuthorizationToken", "{}", "secret ecr:GetAuthorizationToken"},
		{"unlisted", "POST /", amzJSON, "U.GetClusterCredentials", "{}", "secret unlisted:GetClusterCredentials"},
		{"unlisted", "POST /", amzJSON, "U.ListThings", "{}", "write unlisted:ListThings"},
		{"monitoring", "POST /service/Granite/operation/GetMetricData", "application/cbor", "", "x", "read monitoring:GetMetricData"},
		{"lambda", "GET /2015-03-31/functions/f", "", "", "", "write"},
	} {
		op, got := Classify("aws", awsRequest(c[0], c[1], c[2], c[3], c[4])), "read"
		switch {
		case op.Problem != "":
			got = "problem"
		case op.Sensitive && op.Write:
			got = "secret"
		case op.Write:
			got = "write"
		}
		if got = strings.TrimSpace(got + " " + op.Action); got != c[5] {
			t.Errorf("%q: got %s %s", c, got, op.Problem)
		}
	}
}

func FuzzAWS(f *testing.F) {
	f.Add("ec2", "POST /", formType, "", "Action=DescribeInstances")
	f.Add("s3", "GET /b?list-type=2", "", "A.B", "")
	f.Fuzz(func(t *testing.T, service, request, contentType, target, body string) {
		r := awsRequest(service, request, contentType, target, body)
		op := Classify("aws", r)
		if !op.Write && (op.Sensitive || op.Problem != "" || r.Method != "GET" && r.Method != "HEAD" && r.Method != "POST") {
			t.Errorf("%+v is a read: %+v", r, op)
		}
	})
}

func TestReadUsage(t *testing.T) {
	const started = "event: message_start\ndata: " + `{"message":{"usage":{"input_tokens":10,"cache_read_input_tokens":90,"output_tokens":1}}}` + "\n\n"
	for reply, want := range map[string]Usage{
		`{"content":[{"input":{"usage":{"input_tokens":999}}}],"usage":{"input_tokens":3,"output_tokens":4,"total_tokens":null}}`: {3, 4, true, 0},
		` {"usage":{"prompt_tokens":5,"total_tokens":5}}`:                                                                         {5, 0, true, 0},
		`{"usage":{"prompt_tokens":5,"completion_tokens":2,"total_tokens":30}}`:                                                   {5, 25, true, 0},
		`{"content":"\"usage\":{\"input_tokens\":1}","usage":{"input_tokens":7,"out`:                                              {7, 0, false, 0},
		started: {100, 1, false, 1},
		started + `data: {"usage":{"output_tokens":50}}` + "\r\n\r\n":                                    {100, 50, true, 2},
		`data:{"response":{"usage":{"input_tokens":1,"output_tokens":2}}}` + "\n\ndata: [DONE]\n\n":      {1, 2, true, 2},
		`data: {"choices":[{"message":{"usage":{"output_tokens":1}}}],"usage":null}` + "\n\ndata: {\"us": {0, 0, false, 2},
		`{"usage":{"input_tokens":1e99,"output_tokens":-5}}`:                                             {1 << 30, 0, true, 0},
	} {
		if got := ReadUsage(strings.NewReader(reply)); got != want {
			t.Errorf("%s: got %+v, want %+v", reply, got, want)
		}
	}
}

func FuzzReadUsage(f *testing.F) {
	f.Add(`data: {"message":{"usage":{"input_tokens":10}}}` + "\n\n")
	f.Fuzz(func(t *testing.T, reply string) {
		if u := ReadUsage(strings.NewReader(reply)); u.Input < 0 || u.Output < 0 || u.Final && !strings.Contains(reply, "{") {
			t.Errorf("%+v", u)
		}
	})
}

func TestMCPsSessionCallsAreReads(t *testing.T) {
	const methods = "server/discover subscriptions/listen logging/setLevel completion/complete resources/subscribe resources/unsubscribe"
	for method := range strings.FieldsSeq(methods) {
		body := `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{}}`
		if op := Classify("mcp", awsRequest("", "POST /mcp", "application/json", "", body)); op.Write {
			t.Errorf("%s: %+v", method, op)
		}
	}
}
