package remote

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kernflow/kernflow/internal/atomicfile"
)

// DefaultPort is the port of a URL that names none.
const DefaultPort = "7447"

const scheme = "kernflow"

// A target is a server, and how to reach it.
type target struct {
	options
	address, pin string
}

func formatURL(address, token, pin string) string {
	return (&url.URL{Scheme: scheme, User: url.User(token), Host: address, RawQuery: "pin=" + pin}).String()
}

func errURL(fault string) error {
	return fmt.Errorf("kernflow: the server's URL %s: want %s://TOKEN@HOST:PORT?pin=PIN", fault, scheme)
}

// parseURL drops the errors of package url, which quote their input.
func parseURL(text string) (*target, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != scheme || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" {
		return nil, errURL("is empty or malformed")
	}
	query, err := url.ParseQuery(u.RawQuery)
	pin := strings.ToLower(query.Get("pin"))
	sum, notHex := hex.DecodeString(pin)
	// A pin that is misspelt must not turn into trust in every authority.
	onlyAPin := err == nil && len(query) == 1 && notHex == nil && len(sum) == sha256.Size
	if u.RawQuery != "" && !onlyAPin {
		return nil, errURL("has a malformed pin")
	}
	t := &target{address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), DefaultPort)), pin: pin}
	t.token = u.User.Username()
	return t, nil
}

func newTarget(url string, opts []Option) (*target, error) {
	t, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	for _, opt := range opts {
		opt(&t.options)
	}
	if !validToken(t.token) {
		return nil, errURL("has no token, or a malformed one")
	}
	return t, nil
}

// validToken reports whether a header can carry the token.
func validToken(token string) bool {
	return token != "" && !strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })
}

// Address returns the host and port of a server's URL: the part that is no secret.
func Address(url string) (string, error) {
	t, err := parseURL(url)
	if err != nil {
		return "", err
	}
	return t.address, nil
}

// ReadSecret reads a URL or a token from a file, without the white space or the
// byte-order mark that an editor may have added.
func ReadSecret(path string) (string, error) {
	if strings.Contains(path, "://") {
		// The file system's error would quote it.
		return "", errors.New("kernflow: want the name of a file, not the URL that is in it")
	}
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		return "", fmt.Errorf("kernflow: %w", err)
	}
	return strings.TrimSpace(string(data)), nil
}

// WriteSecret replaces the file at path by one that only this user can read. Whoever
// waits for the file never sees a part of it.
func WriteSecret(path, secret string) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("kernflow: %s is not a plain file, so it cannot keep a secret", path)
	}
	if err := atomicfile.WritePrivate(path, []byte(secret+"\n"), true); err != nil {
		return fmt.Errorf("kernflow: writing %s: %w", path, err)
	}
	return nil
}
