// Package pinning makes what the URL of a server or a hub holds: its address, and the hash
// of the one public key that TLS connections trust in place of a certificate authority.
package pinning

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// NewCertificate returns a certificate for a new key. Only its pin vouches for it.
func NewCertificate() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kernflow"}, DNSNames: []string{"kernflow"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(100, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

// Pin is the SHA-256 of the certificate's public key, in hex. It outlasts a renewal
// that keeps the key.
func Pin(c *x509.Certificate) string {
	sum := sha256.Sum256(c.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}

// Pinned returns the TLS settings of a client that trusts one key and nothing else.
func Pinned(pin string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		// This skips only the check of names and authorities, which the pin replaces.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || Pin(state.PeerCertificates[0]) != pin {
				return errors.New("its certificate does not match the pin: " +
					"it is another server, or has a new key since the URL was made")
			}
			return nil
		},
	}
}

// Serving returns the TLS settings of a server.
func Serving(c tls.Certificate, protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{c},
		NextProtos: protocols, SessionTicketsDisabled: true,
	}
}

// Address returns the host and port that clients are told. given may have both, a host or neither.
func Address(given string, listening net.Addr) (string, error) {
	if _, _, err := net.SplitHostPort(given); err == nil {
		return given, nil
	}
	host, port, err := net.SplitHostPort(listening.String())
	if given == "" && net.ParseIP(host).IsUnspecified() {
		host, err = os.Hostname()
	}
	if err != nil {
		return "", fmt.Errorf("kernflow: the server's address: %w", err)
	}
	return net.JoinHostPort(cmp.Or(given, host), port), nil
}
