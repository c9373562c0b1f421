package options

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestListsThatAreNotOneNumber(t *testing.T) {
	for text, want := range map[string][]int{
		"8,64,512":       {8, 64, 512},
		"8,256":          {8, 256},
		"1,2,4":          {1, 2, 4},
		"128,256,512":    {128, 256, 512},
		"100,200,300":    {100, 200, 300},
		"0,100":          {0, 100},
		"64,512k":        {64, 512 << 10},
		"8,4k":           {8, 4 << 10},
		"8,1M":           {8, 1 << 20},
		"1,4k":           {1, 4 << 10},
		"1,8,64k,1M":     {1, 8, 64 << 10, 1 << 20},
		"1,1k,1M":        {1, 1 << 10, 1 << 20},
		"1,5000,70000,8": {1, 5000, 70000, 8},
		"1, 024":         {1, 24},
		"65B,536":        {65, 536},
		"1B,5k":          {1, 5 << 10},
		"1.125k":         {1152},
	} {
		got, err := parseSizes(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestAmbiguousSizesAreRefusedWithBothSpellings(t *testing.T) {
	for text, fixes := range map[string][2]string{
		"1,024":       {"1024", "1B,24"},
		"1,000":       {"1000", "1B,0"},
		"1,500":       {"1500", "1B,500"},
		"8,192":       {"8192", "8B,192"},
		"65,536":      {"65536", "65B,536"},
		"65,535":      {"65535", "65B,535"},
		"262,144":     {"262144", "262B,144"},
		"1,048,576":   {"1048576", "1B,48B,576"},
		"16,777,216":  {"16777216", "16B,777B,216"},
		"4,096k":      {"4096k", "4B,96k"},
		"8,64,1,024":  {"1024", "1B,24"},
		"8,65,536,1M": {"65536", "65B,536"},
		"8..65,536":   {"65536", "65B,536"},
		"1,024..4k":   {"1024", "1B,24"},
		"1,5k":        {"1.5k", "1B,5k"},
		"2,25 MiB":    {"2.25 MiB", "2B,25 MiB"},
		"12,582,912":  {"12582912", "12B,582B,912"},
		"1.024k":      {"1024k", "1048"},
	} {
		_, err := Parse([]string{"--sizes", text})
		require.ErrorContains(t, err, "ambiguous", text)
		assert.Regexp(t, "write "+fixes[0]+" for .*, or "+fixes[1]+" for ", err.Error(), text)
		for _, fix := range fixes {
			_, err := parseSizes(fix)
			assert.NoError(t, err, fix)
		}
	}
}

func TestOneSizeWithSeparatorsGetsItsSpelling(t *testing.T) {
	for text, fix := range map[string]string{"1,024": "1024", "1.024": "1024", "1.048.576": "1048576", "4,096k": "4096k", "1,5k": "1.5k"} {
		for _, line := range []string{"-s ", "--sizes ", "compare --clients 1 -s "} {
			_, err := Parse(strings.Fields(line + text))
			assert.ErrorContains(t, err, "write "+fix, line+text)
		}
	}
}
