package remote

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/kernflow/kernflow/internal/pinning"
)

// MinTokenLength is the length of the shortest token that a server takes.
const MinTokenLength = 16

// Identity is what a server is known by, and what it knows its clients by. A server
// that keeps its Identity and its address keeps its URL.
type Identity struct {
	// Certificate is made if it is empty.
	Certificate tls.Certificate
	// Token is made if it is empty. It is printable ASCII without spaces.
	Token string
}

// complete makes what is missing, and checks the rest.
func (id *Identity) complete() (err error) {
	if id.Token == "" {
		id.Token = rand.Text()
	}
	c := &id.Certificate
	switch {
	case len(id.Token) < MinTokenLength || !validToken(id.Token):
		return fmt.Errorf("kernflow: a token is at least %d printable ASCII characters, with no space", MinTokenLength)
	case len(c.Certificate) == 0:
		*c, err = pinning.NewCertificate()
	default:
		c.Leaf, err = x509.ParseCertificate(c.Certificate[0])
	}
	if err != nil {
		return fmt.Errorf("kernflow: the server's certificate: %w", err)
	}
	return nil
}

const tokenBlock = "KERNFLOW TOKEN"

// LoadIdentity reads the identity in a file. If there is no such file, it makes an
// identity and keeps it there, for only this user to read.
func LoadIdentity(path string) (Identity, error) {
	var id Identity
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := id.complete(); err != nil {
			return id, err
		}
		return id, id.save(path)
	}
	if err == nil {
		id.Certificate, err = tls.X509KeyPair(text, text)
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == tokenBlock {
			id.Token = string(block.Bytes)
		}
	}
	if err == nil && id.Token == "" {
		err = errors.New("it has no token")
	}
	if err != nil {
		return Identity{}, fmt.Errorf("kernflow: the identity in %s: %w", path, err)
	}
	return id, nil
}

func (id *Identity) save(path string) error {
	key, err := x509.MarshalPKCS8PrivateKey(id.Certificate.PrivateKey)
	if err != nil {
		return fmt.Errorf("kernflow: the server's key: %w", err)
	}
	return WriteSecret(path, string(slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.Certificate.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		pem.EncodeToMemory(&pem.Block{Type: tokenBlock, Bytes: []byte(id.Token)}),
	)))
}
