package s3

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
)

func unchunk(body, length string) (string, http.Header, error) {
	header := http.Header{"Content-Encoding": {"gzip, aws-chunked"}, "X-Amz-Decoded-Content-Length": {length}, "X-Amz-Trailer": {"x-amz-checksum-crc32"}}
	reader, _, err := Unchunk(strings.NewReader(body), header)
	if err != nil {
		return "", header, err
	}
	content, err := io.ReadAll(reader)
	return string(content), header, err
}

func TestUnchunk(t *testing.T) {
	for _, body := range []string{
		"5\r\nhello\r\n0\r\nx-amz-checksum-crc32:NhCmhg==\r\n\r\n",
		"2;chunk-signature=a\r\nhe\r\n3;chunk-signature=b\r\nllo\r\n0;chunk-signature=c\r\n" +
			"x-amz-checksum-crc32:NhCmhg==\n\r\nx-amz-trailer-signature:d\r\n\r\n",
	} {
		content, header, err := unchunk(body, "5")
		if content != "hello" || err != nil || len(header) != 2 ||
			header.Get("Content-Encoding") != "gzip" || header.Get("X-Amz-Checksum-Crc32") != "NhCmhg==" {
			t.Errorf("%q gives %q, %v, %v", body, content, header, err)
		}
	}
	for _, body := range []string{"5\r\nhello\r\n", "4\r\nhell\r\n0\r\n\r\n", "hello", "5\r\nhello\r\n0\r\nx-amz-acl:public-read\r\n\r\n"} {
		if _, _, err := unchunk(body, "5"); !errors.Is(err, ErrFraming) {
			t.Errorf("%q: %v", body, err)
		}
	}
}

func TestAPartThatIsSentAgainTakesNoMoreRoom(t *testing.T) {
	parts := Parts(t.TempDir())
	for _, c := range []struct {
		content string
		want    error
	}{{"aaaaaa", nil}, {"aaaaaa", nil}, {"bbbbbb", ErrTooLarge}} {
		if _, err := parts.Add(Upload{ID: "a"}, strings.NewReader(c.content), 10); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", c.content, err, c.want)
		}
	}
}

func FuzzUnchunk(f *testing.F) {
	f.Add("5\r\nhello\r\n0\r\nx-amz-checksum-crc32:NhCmhg==\r\n\r\n")
	f.Fuzz(func(t *testing.T, body string) {
		content, header, err := unchunk(body, "5")
		for name := range header {
			if name != "Content-Encoding" && !strings.HasPrefix(name, "X-Amz-Checksum-") || err == nil && len(content) != 5 {
				t.Errorf("it gives %q, with %s", content, name)
			}
		}
	})
}

func FuzzCompletion(f *testing.F) {
	f.Add(`<C><Part><PartNumber>1</PartNumber><ETag>&#34;5d41402abc4b2a76b9719d911017c592&#34;</ETag></Part></C>`, "hutch-A.e30")
	f.Add(`<C><Part><PartNumber>1</PartNumber><ETag>../../../secrets.json</ETag></Part></C>`, "hutch-A.bnVsbA")
	f.Fuzz(func(t *testing.T, body, id string) {
		tags, _ := ReadCompletion(strings.NewReader(body))
		for _, tag := range tags {
			if len(tag) != 32 || strings.Trim(tag, "0123456789abcdef") != "" {
				t.Errorf("%q would name a file", tag)
			}
		}
		if header, err := (Upload{ID: id}).PutHeader(http.Header{"If-Match": {"a"}}); err == nil && header.Get("If-Match") != "a" {
			t.Error("the condition is lost")
		}
	})
}
