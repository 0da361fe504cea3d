package grant

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MQTT is the scheme of a publish. Its host is the name of a broker in hutch.yaml, and its path the topic.
	MQTT = "mqtt"
	// PublishHost takes a guest's POST to /BROKER/TOPIC as a publish.
	PublishHost = "mqtt.hutch"

	maxTopic = 1024
)

var brokerName = regexp.MustCompile(`^[a-z][a-z0-9_.-]{0,62}$`)

// CheckBrokerName refuses a name that no line could spell.
func CheckBrokerName(name string) error {
	if host, err := CanonicalHost(name); err != nil || host != name || !brokerName.MatchString(name) || isOwnMachine(name) || under(name, "hutch") {
		return fmt.Errorf("%q is not a broker's name (use one word in lower case, such as farm; its address goes under brokers in hutch.yaml)", clip(name))
	}
	return nil
}

// setPublish makes the request a publish to BROKER/TOPIC. Of its headers it keeps only Prefer, which may ask not to wait.
func (r *Request) setPublish(place string) error {
	name, escaped, _ := strings.Cut(place, "/")
	switch {
	case r.Method != "POST" || r.Upgrade != "" || name == "":
		return errors.New("a publish is a POST to http://" + PublishHost + "/BROKER/TOPIC, with the payload as its body")
	case strings.Contains(place, "?"):
		return errors.New("a publish takes no parameters: it goes once, and is never retained (write a ? in a topic as %3F)")
	}
	r.Scheme, r.Host, r.Port, r.Path = MQTT, strings.ToLower(name), 0, ""
	if err := CheckBrokerName(r.Host); err != nil {
		return err
	}
	topic, err := parseTopic(escaped)
	if err != nil {
		return err
	}
	for level := range strings.SplitSeq(topic, "/") {
		r.Path += "/" + url.PathEscape(level)
	}
	prefer := r.Header["Prefer"]
	r.Header = map[string][]string{}
	if prefer != nil {
		r.Header["Prefer"] = prefer
	}
	return nil
}

// Topic is the topic of a publish, as the broker gets it.
func (r *Request) Topic() string { return decodeOnce(strings.TrimPrefix(r.Path, "/")) }

func parseTopic(escaped string) (string, error) {
	topic, err := url.PathUnescape(escaped)
	switch {
	case err != nil:
		return "", errors.New("the topic has a % that starts no escape (write it as %25)")
	case topic == "":
		return "", errors.New("there is no topic (add one after the broker's name, as in farm/valves/3/set)")
	case len(topic) > maxTopic || strings.Count(topic, "/") >= maxSegments:
		return "", fmt.Errorf("the topic has more than %d bytes or %d levels (shorten it)", maxTopic, maxSegments)
	case strings.ContainsAny(topic, "+#"):
		return "", errors.New("the topic has + or #, which are for subscribing (a grant line takes * for one level, and ** for any number)")
	case !utf8.ValidString(topic) || strings.ContainsFunc(topic, func(r rune) bool { return !unicode.IsGraphic(r) }):
		return "", errors.New("the topic is not printable UTF-8 (remove what cannot be seen)")
	}
	return topic, nil
}

// readTopic splits a topic into levels. Unlike a path, it has only one reading, which every broker shares.
func readTopic(topic string) readPath {
	path := make(readPath, 1)
	path[0].exact, path[0].loose = strings.Split(topic, "/"), strings.Split(foldCase(topic), "/")
	return path
}

// setTopics makes the target a pattern of publishes, from what follows mqtt://.
func (t *target) setTopics(k kind, place string) error {
	name, pattern, _ := strings.Cut(place, "/")
	switch {
	case k != kindWrite && k != kindDeny:
		return errors.New("a task can only publish, and that is a write (use write: mqtt://BROKER/TOPIC)")
	case t.methods != nil || strings.Contains(pattern, "?"):
		return errors.New("a publish has no methods or parameters (remove them)")
	}
	t.scheme, t.host = MQTT, strings.ToLower(name)
	if t.host != "*" {
		if err := CheckBrokerName(t.host); err != nil {
			return err
		}
	}
	if k == kindDeny && pattern == "" {
		pattern = "**"
	}
	if _, err := parseTopic(pattern); err != nil {
		return err
	}
	t.path = pathPattern(readTopic(decodeOnce(markStars(pattern))))
	return checkStars(pattern)
}

// avoidsSystemTopics is false where a wildcard would reach a topic under $, which may configure the broker itself.
func (l *line) avoidsSystemTopics(s *subject) bool {
	return s.Scheme != MQTT || !strings.HasPrefix(s.path[0].exact[0], "$") || strings.HasPrefix(l.path[0].exact[0], "$")
}

// ParseSubscription reads topics that are written as in a grant, and returns their broker's name and MQTT's filter for them.
func ParseSubscription(address string) (broker, filter string, err error) {
	scheme, place, _ := strings.Cut(strings.TrimSpace(address), "://")
	broker, pattern, _ := strings.Cut(place, "/")
	broker = strings.ToLower(broker)
	switch {
	case !strings.EqualFold(scheme, MQTT):
		return "", "", errors.New("it is no topic of a broker (write mqtt://BROKER/TOPIC, where BROKER is a name under brokers)")
	case strings.Contains(broker, "@"):
		return "", "", errors.New("it has a login (give that under brokers, and only the broker's name here)")
	case strings.ContainsAny(decodeOnce(pattern), "+#"):
		return "", "", errors.New("the topic has + or # (write * for one level, and ** at the end for any number)")
	}
	_, err = parseTopic(pattern)
	if err := cmp.Or(CheckBrokerName(broker), err); err != nil {
		return "", "", err
	}
	levels := strings.Split(pattern, "/")
	for i, level := range levels {
		switch {
		case level == "*":
			levels[i] = "+"
		case level == "**" && i == len(levels)-1:
			levels[i] = "#"
		case strings.Contains(level, "*"):
			return "", "", errors.New("a broker matches only whole levels (write * alone for one, and ** at the end for any number)")
		}
	}
	return broker, decodeOnce(strings.Join(levels, "/")), nil
}
