//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/discovery/dnssd"
)

func TestBridgeFlagsAreChecked(t *testing.T) {
	sh := newShell(t)
	sh.fails(2, `cannot import "ipp": want a DNS-SD type, such as _ipp._tcp`, "serve", "--import", "ipp")
	sh.fails(2, `cannot export "all"`, "serve", "--export", "all")
	sh.fails(2, `how registrars or peers are found`, "serve", "--export", "djinn")
	sh.fails(2, `bad service type "a b"`, "serve", "--export", "a b")
}

func TestWhatADeviceSaysIsShownEscaped(t *testing.T) {
	sh := newShell(t)
	device, err := dnssd.Open(t.Context(), dnssd.Config{Interfaces: []string{"lo"}})
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	serviceType := "_" + sh.group + "._tcp"
	text := []string{"bin=\xff\x1b", "empty=", "bare", "title=\x1b[2J"}
	if _, err := device.Publish(dnssd.Instance{Name: "desk\r\n", Type: serviceType, Port: 631, Text: text}); err != nil {
		t.Fatal(err)
	}
	got := sh.run("find", serviceType, "--wait", "20s")
	if strings.ContainsAny(got, "\r\x1b") || !strings.Contains(got, `desk\r\n  127.0.0.1:631`) || !strings.Contains(got, `bare=true bin=`) {
		t.Errorf("find printed %q", got)
	}
	sh.fails(1, "nothing matches", "find", serviceType, "ppm=30")
}
