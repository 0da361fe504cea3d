package protocol

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

// s3ReadParameters are those that a GET or HEAD may have and still be a read: options first, then the parts of a bucket or an object.
const s3ReadParameters = ` x-id list-type prefix delimiter marker max-keys encoding-type continuation-token start-after fetch-owner
	key-marker version-id-marker upload-id-marker part-number-marker max-uploads max-parts max-buckets max-directory-buckets bucket-region
	versionId partNumber uploadId id metadata response-cache-control response-content-disposition response-content-encoding
	response-content-language response-content-type response-expires
	abac accelerate acl analytics attributes cors encryption intelligent-tiering inventory legal-hold lifecycle location logging
	metadataConfiguration metadataTable metrics notification object-lock ownershipControls policy policyStatus publicAccessBlock
	replication requestPayment retention tagging torrent uploads versioning versions website`

func classifyS3(r Request, query url.Values) (Operation, error) {
	isForm := strings.Contains(strings.ToLower(r.header("Content-Type")), formType) && r.Method == "POST" && r.Path == "/"
	if isForm || len(actionsIn(query, false)) > 0 || r.header("X-Amz-Target") != "" {
		return Operation{}, errors.New("a request to S3 names an action (sign it for the service that has the action)")
	}
	if op := classifyREST(r, S3); op.Sensitive {
		return op, nil
	}
	isSelect := r.Method == "POST" && query.Has("select") && query.Has("select-type")
	op := Operation{Write: r.Method != "GET" && r.Method != "HEAD" && !isSelect}
	known := strings.Fields(s3ReadParameters)
	for name := range query {
		switch {
		case bareName(name) == "session":
			return Operation{Write: true, Sensitive: true, Action: "s3:CreateSession"}, nil
		case isSelect:
			op.Write = op.Write || !slices.Contains([]string{"select", "select-type", "x-id"}, name)
		default:
			op.Write = op.Write || !slices.Contains(known, name)
		}
	}
	return op, nil
}
