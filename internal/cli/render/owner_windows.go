package render

import (
	"io/fs"
	"os"
)

// keepOwner does nothing: the file gets the rights that its directory hands down.
func keepOwner(*os.File, fs.FileInfo) {}
