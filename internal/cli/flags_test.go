package cli

import (
	"strconv"
	"testing"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "16000000": 16e6, "0x100": 256, "1_000": 1000, "512MiB": 512 << 20, "1.5 gb": 15e8, "4000000000": 4e9,
		"": -1, "-1": -1, "1,5GB": -1, "lots": -1, "9223372036854775808": -1, "99999999999999999999": -1, "9EiB": -1,
	} {
		var got int64
		if err := Size(&got).Set(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q gives %d, %v", text, got, err)
		}
	}
}

func TestANumberThatDoesNotFitIsRefusedAndNeverWraps(t *testing.T) {
	for _, text := range []string{"4000000000", "4294967297"} {
		var size, limit int
		sizeErr, limitErr := Size(&size).Set(text), Limit(&limit).Set(text)
		if strconv.IntSize == 32 && (sizeErr == nil || limitErr == nil) ||
			strconv.IntSize == 64 && (strconv.Itoa(size) != text || strconv.Itoa(limit) != text) {
			t.Errorf("%s gives the size %d (%v) and the limit %d (%v)", text, size, sizeErr, limit, limitErr)
		}
	}
}
