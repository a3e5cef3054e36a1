package httpapi

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lazy"
)

const (
	minTokenLength = 16
	maxTokenFile   = 64 << 10
)

// tokenSyntax is what RFC 6750 lets a bearer token hold.
var tokenSyntax = lazy.Regexp(`^[A-Za-z0-9._~+/-]+=*$`)

// NewToken returns a random token.
func NewToken() string { return "djinn_" + rand.Text() }

// Tokens are the bearer tokens that a gateway accepts. They are held as digests,
// so that comparing them takes the same time whatever their lengths.
type Tokens [][sha256.Size]byte

// readTokens reads a file of tokens, one to a line. Blank lines and those that start with # are skipped.
func readTokens(path string) (Tokens, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.Invalidf("HTTP token file: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(asText(file), maxTokenFile+1))
	if err != nil {
		return nil, fault.Invalidf("HTTP token file: %w", err)
	}
	if len(text) > maxTokenFile {
		return nil, fault.Limit("HTTP token file size", len(text), maxTokenFile)
	}
	var tokens Tokens
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if len(line) < minTokenLength || !tokenSyntax().MatchString(line) {
			return nil, fault.Invalidf("%s:%d: a token is one word of at least %d letters, digits or ._~+/-; make one with: djinn token new",
				path, i+1, minTokenLength)
		}
		tokens = append(tokens, sha256.Sum256([]byte(line)))
	}
	if len(tokens) == 0 {
		return nil, fault.Invalidf("%s holds no token; make one with: djinn token new", path)
	}
	return tokens, nil
}

func (tokens Tokens) accept(token string) bool {
	digest := sha256.Sum256([]byte(token))
	matches := 0
	for _, known := range tokens {
		matches += subtle.ConstantTimeCompare(known[:], digest[:])
	}
	return matches > 0
}

// asText reads text as editors save it, with or without a byte order mark.
func asText(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// TokensFor returns the tokens for a gateway that listens at addr, where "" is the default.
// Other machines can reach any address but the loopback's, so that needs a file of them.
func TokensFor(addr, path string) (Tokens, error) {
	if path != "" {
		return readTokens(path)
	}
	if addr != "" && !isLoopbackName(hostName(addr)) {
		return nil, fault.Invalidf("HTTP at %s is open to other machines, so it needs a token: "+
			"make one with `djinn token new -o FILE`, and add --http-token-file FILE", addr)
	}
	return nil, nil
}
