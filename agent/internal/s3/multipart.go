package s3

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// Step is one of the requests of a multipart upload.
type Step int

// The steps.
const (
	NoStep Step = iota
	Create
	UploadPart
	Complete
	Abort
)

// idPrefix marks the uploads that the node holds. Any other is the server's own.
const idPrefix = "hutch-"

// Upload is a multipart upload whose parts wait on the node. Its id holds the headers that began it, so the node stores only the parts.
type Upload struct{ ID, Path string }

// StepOf says which step a request is, if any.
func StepOf(method, path, rawQuery string) (Step, Upload) {
	if !strings.Contains(rawQuery, "upload") {
		return NoStep, Upload{}
	}
	query, err := url.ParseQuery(rawQuery)
	query.Del("x-id")
	u := Upload{query.Get("uploadId"), path}
	isOurs := strings.HasPrefix(u.ID, idPrefix)
	switch {
	case err != nil:
	case method == http.MethodPost && len(query) == 1 && query.Has("uploads"):
		return Create, u
	case isOurs && method == http.MethodPut && len(query) == 2 && query.Has("partNumber"):
		return UploadPart, u
	case isOurs && method == http.MethodPost && len(query) == 1:
		return Complete, u
	case isOurs && method == http.MethodDelete && len(query) == 1:
		return Abort, u
	}
	return NoStep, Upload{}
}

// Begin returns the answer to a Create with these headers.
func Begin(header http.Header) []byte {
	header = header.Clone()
	for _, name := range []string{"X-Amz-Checksum-Algorithm", "X-Amz-Checksum-Type", "X-Amz-Sdk-Checksum-Algorithm", "Content-Md5", "Prefer"} {
		header.Del(name) // these are about parts, or about this request alone
	}
	encoded, _ := json.Marshal(header) // strings always encode
	return encodeXML(struct {
		XMLName  xml.Name `xml:"InitiateMultipartUploadResult"`
		UploadID string   `xml:"UploadId"`
	}{UploadID: idPrefix + rand.Text() + "." + base64.RawURLEncoding.EncodeToString(encoded)})
}

// ErrNoUpload refuses a step that fits no upload.
var ErrNoUpload = errors.New("the upload is not known, or lacks a part (start it again)")

// PutHeader returns the headers of the one PUT, given those of the Complete. The guest can have changed any, so they are still to be judged.
func (u Upload) PutHeader(complete http.Header) (header http.Header, _ error) {
	_, encoded, _ := strings.Cut(u.ID, ".")
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(decoded, &header) != nil || header == nil {
		return nil, ErrNoUpload
	}
	for _, name := range []string{"If-Match", "If-None-Match"} {
		if condition := complete[name]; condition != nil {
			header[name] = condition
		}
	}
	return header, nil
}

func (u Upload) filePrefix() string {
	return fmt.Sprintf("%.12x-", sha256.Sum256([]byte(u.Path+"?"+u.ID)))
}

var partTag = regexp.MustCompile(`^"?([0-9a-f]{32})"?$`)

// ReadCompletion returns the ETags of the parts that a Complete lists, in their order.
func ReadCompletion(body io.Reader) (tags []string, _ error) {
	const maxCompletion = 1 << 20
	var listed struct {
		Parts []struct {
			Number int `xml:"PartNumber"`
			ETag   string
		} `xml:"Part"`
	}
	if err := xml.NewDecoder(io.LimitReader(body, maxCompletion)).Decode(&listed); err != nil || len(listed.Parts) == 0 || len(listed.Parts) > maxParts {
		return nil, fmt.Errorf("the body is no list of 1 to %d parts (send a CompleteMultipartUpload)", maxParts)
	}
	for i, part := range listed.Parts {
		tag := partTag.FindStringSubmatch(strings.TrimSpace(part.ETag))
		if tag == nil {
			return nil, ErrNoUpload
		}
		if i > 0 && part.Number <= listed.Parts[i-1].Number {
			return nil, errors.New("the parts are out of order (list them by rising number)")
		}
		tags = append(tags, tag[1])
	}
	return tags, nil
}

// Completed is the answer to a Complete, given the ETag that the server gave the object.
func Completed(location, tag string) []byte {
	return encodeXML(struct {
		XMLName        xml.Name `xml:"CompleteMultipartUploadResult"`
		Location, ETag string
	}{Location: location, ETag: tag})
}

func encodeXML(value any) []byte {
	encoded, _ := xml.Marshal(value) // strings always encode
	return append([]byte(xml.Header), encoded...)
}
