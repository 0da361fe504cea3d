package console

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/httpapi"
)

// Person is who a paired browser acts as.
type Person struct {
	api.Device
	Roles []string `json:"roles"`
}

const (
	roleRun     = "run"
	roleApprove = "approve"
	roleAdmin   = "admin"
)

func (p Person) has(role string) bool { return slices.Contains(p.Roles, role) }

// IsAdmin reports whether the person has the admin role.
func (p Person) IsAdmin() bool { return p.has(roleAdmin) }

// MaySteer reports whether the person may rewind or cancel a task.
func (p Person) MaySteer(t api.Task) bool {
	return p.IsAdmin() || p.has(roleRun) && t.Owner == p.Person
}

// cookieName differs between a node and a hub on one host.
func (s *Service) cookieName() string { return "hutch-" + hash(string(s.Dir))[:8] }

func (c *call) identify(needs string) error {
	cookie, err := c.Request.Cookie(c.cookieName())
	if err != nil {
		return errUnpaired
	}
	// A download is a plain link, which can have no header.
	device, err := c.pairings.find(cookie.Value, cmp.Or(c.Request.Header.Get("Hutch-Proof"), c.param("proof")))
	if err != nil {
		return err
	}
	c.person = Person{device, c.Roles(device.UID, device.Person)}
	if !c.person.has(needs) {
		return httpapi.Errorf(http.StatusForbidden, "%s lacks the role %s (users: in the node's hutch.yaml)", device.Person, needs)
	}
	return nil
}

// setCookie is repeated at every visit, since browsers keep a cookie for 400 days at most.
func (c *call) setCookie(value string, secure bool) {
	const life = 400 * 24 * 60 * 60
	cookie := &http.Cookie{Name: c.cookieName(), Value: value, MaxAge: life, HttpOnly: true, Secure: secure, SameSite: http.SameSiteStrictMode}
	if value == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(c.Response, cookie) // with no path, it is for api/ wherever a proxy has put that
}

// pair gives a browser on loopback a second secret, since its cookie also goes to whatever listens on other ports.
func (c *call) pair() (any, error) {
	var request struct {
		Token string `json:"token"`
	}
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	cookie, proof := rand.Text(), rand.Text()
	secure := c.Request.TLS != nil || strings.HasPrefix(c.Request.Header.Get("Origin"), "https://")
	if secure {
		proof = "" // a phone may drop a page's storage, and must stay paired
	}
	if err := c.pairings.pair(request.Token, deviceName(c.Request.UserAgent()), cookie, proof, c.Audit); err != nil {
		return nil, err
	}
	c.setCookie(cookie, secure)
	c.reconfigured.Raise()
	return map[string]string{"proof": proof}, nil
}

func (c *call) session() (any, error) {
	if cookie, err := c.Request.Cookie(c.cookieName()); err == nil {
		c.setCookie(cookie.Value, c.Request.Header.Get("Hutch-Proof") == "")
	}
	return struct {
		Place
		Device   Person    `json:"device"`
		Problems []string  `json:"problems"`
		Now      time.Time `json:"now"`
	}{c.Backend.Place(), c.person, c.problems(), time.Now()}, nil
}

func (c *call) signOut() (any, error) {
	if err := c.decode(&struct{}{}); err != nil {
		return nil, err
	}
	c.setCookie("", c.Request.TLS != nil)
	return struct{}{}, c.Revoke(c.person.ID, c.person.Person)
}
