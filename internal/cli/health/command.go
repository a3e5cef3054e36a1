package health

import (
	"context"
	"fmt"
	"strings"

	"github.com/djinn/djinn/internal/cli/child"
)

// keptOutput is how much of the end of a command's output is searched for its last line.
const keptOutput = 256

// Command passes when a line of the shell, run in dir, exits with status 0.
// A failure names the program but not its arguments, which may hold a password.
func Command(script, dir string) Check {
	words := strings.Fields(script)
	program := "the command"
	if len(words) > 0 && !strings.Contains(words[0], "=") {
		program = words[0]
	}
	return func(ctx context.Context) error {
		var output tail
		err := child.Shell(ctx, script, dir, &output)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("%s did not finish in time (--check-timeout)", program)
		case output.lastLine() == "":
			return fmt.Errorf("%s: %w", program, err)
		}
		return fmt.Errorf("%s: %w: %s", program, err, output.lastLine())
	}
}

// A tail keeps the end of what is written to it.
type tail struct{ text string }

func (t *tail) Write(data []byte) (int, error) {
	t.text += string(data[max(len(data)-keptOutput, 0):])
	t.text = t.text[max(len(t.text)-keptOutput, 0):]
	return len(data), nil
}

func (t *tail) lastLine() string {
	text := strings.TrimSpace(strings.ToValidUTF8(t.text, ""))
	return text[strings.LastIndexByte(text, '\n')+1:]
}
