package raftlog

import (
	"strings"
	"testing"
	"time"
)

func TestEntryBytes(t *testing.T) {
	long := strings.Repeat("x", 256)
	e := logEntry{time: time.Second, resume: true, commands: []string{"", "ab", long}}
	want := "\x94\xcd\x01\x2c\xce\x3b\x9a\xca\x00\xc3\x93\xc4\x00\xc4\x02ab\xc5\x01\x00" + long
	if got := string(e.encode(300)); got != want {
		t.Errorf("got %x", got)
	}
}

func BenchmarkEntryEncode(b *testing.B) {
	e := logEntry{time: time.Hour, commands: strings.Fields(strings.Repeat(strings.Repeat("x", 200)+" ", 16))}
	b.ReportAllocs()
	for b.Loop() {
		e.encode(7)
	}
}
