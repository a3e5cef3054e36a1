// Package dashboard serves the web page that shows a group. The page is static: it
// holds no data, and reads everything from the HTTP API under the same address.
package dashboard

import (
	"embed"
	"net/http"
	"path"
)

//go:embed index.html assets
var files embed.FS

// policy lets the page load nothing from elsewhere, and makes the browser refuse any
// attempt to turn text into markup, so that a device's name cannot become a script.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// mediaTypes are fixed here, since some hosts' own tables call JavaScript plain text.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// ServeFile writes "index.html" or a file under "assets/", and reports whether it exists.
func ServeFile(w http.ResponseWriter, name string) bool {
	content, err := files.ReadFile(name)
	if err != nil {
		return false
	}
	w.Header().Set("Content-Type", mediaTypes[path.Ext(name)])
	w.Header().Set("Content-Security-Policy", policy)
	_, _ = w.Write(content) // The browser has gone if this fails.
	return true
}
