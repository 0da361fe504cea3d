package jpeg

import (
	"bytes"
	"errors"
	"image"
	stdjpeg "image/jpeg"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// scene has edges, gradients and noise, so that every kind of coefficient occurs.
func scene(width, height int) *image.RGBA {
	picture, random := image.NewRGBA(image.Rect(0, 0, width, height)), rand.New(rand.NewPCG(1, 2))
	for y := range height {
		for x := range width {
			pixel := []byte{byte(x * 255 / width), byte(y * 255 / height), byte(255 * ((x/11 + y/7) % 2)), 255}
			if x > width/2 {
				pixel[1] = byte(random.Uint32())
			}
			copy(picture.Pix[picture.PixOffset(x, y):], pixel)
		}
	}
	return picture
}

func frame(t testing.TB) []byte {
	var file bytes.Buffer
	if err := stdjpeg.Encode(&file, scene(165, 123), nil); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// pixels returns RGB.
func pixels(file []byte) ([]byte, error) {
	m, err := Decode(file, func(width, height int) error {
		if width*height > 1<<16 {
			return errors.New("too large")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	all, row := []byte{}, make([]byte, 4*m.Width)
	for y := range m.Height {
		split := m.Width / 3 // a part of a row must have the pixels of the whole
		m.Row(row[:4*split], 0, y)
		m.Row(row[4*split:], split, y)
		for pixel := range slices.Chunk(row, 4) {
			all = append(all, pixel[:3]...)
		}
	}
	return all, nil
}

func at(file []byte, marker byte) int { return bytes.Index(file, []byte{0xff, marker}) }

func insert(file []byte, place int, extra string) []byte {
	return slices.Concat(file[:place], []byte(extra), file[place:])
}

func overwrite(file []byte, place int, with string) []byte {
	return slices.Concat(file[:place], []byte(with), file[place+len(with):])
}

func withoutTables(file []byte) []byte {
	for start := at(file, huffmanTables); start >= 0; start = at(file, huffmanTables) {
		file = slices.Concat(file[:start], file[start+2+int(file[start+2])<<8+int(file[start+3]):])
	}
	return file
}

// harmlessQuirks are what cameras do to a baseline frame in colour, without changing its pixels.
var harmlessQuirks = map[string]func(f []byte) []byte{
	"no Huffman tables": withoutTables,
	"an AVI1 segment, and no tables": func(f []byte) []byte {
		return insert(withoutTables(f), 2, "\xff\xe0\x00\x10AVI1\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00")
	},
	"no end marker":                 func(f []byte) []byte { return f[:len(f)-2] },
	"half an end marker":            func(f []byte) []byte { return f[:len(f)-1] },
	"zeros in place of the end":     func(f []byte) []byte { return append(f[:len(f)-2:len(f)-2], make([]byte, 4096)...) },
	"zeros before the end":          func(f []byte) []byte { return insert(f, len(f)-2, strings.Repeat("\x00", 100)) },
	"fill bytes before the end":     func(f []byte) []byte { return insert(f, len(f)-2, "\xff\xff\xff") },
	"a restart before the end":      func(f []byte) []byte { return insert(f, len(f)-2, "\xff\xd0") },
	"a trailer":                     func(f []byte) []byte { return insert(f, len(f), "\r\n--boundary\r\n\xff\xc0") },
	"a second frame":                func(f []byte) []byte { return slices.Concat(f, f) },
	"stray bytes between segments":  func(f []byte) []byte { return insert(f, at(f, startOfScan), "\x00\x12\xff\x00\xff\xff") },
	"a marker without a segment":    func(f []byte) []byte { return insert(f, 2, "\xff\x01") },
	"a segment with the length 0":   func(f []byte) []byte { return insert(f, 2, "\xff\xe5\x00\x00") },
	"a thumbnail":                   func(f []byte) []byte { return insert(f, 2, "\xff\xe1\x00\x0cExif\x00\x00\xff\xd8\xff\xd9") },
	"an unused table that is empty": func(f []byte) []byte { return insert(f, 2, "\xff\xc4\x00\x13\x03"+strings.Repeat("\x00", 16)) },
	"zeros for the scan's range":    func(f []byte) []byte { return overwrite(f, at(f, startOfScan)+11, "\x00\x00\x00") },
	"a count of lines":              func(f []byte) []byte { return insert(f, len(f)-2, "\xff\xdc\x00\x04\x00\x7b") },
	"the same id for all channels": func(f []byte) []byte {
		f = slices.Clone(f)
		for i := range 3 {
			f[at(f, baselineFrame)+10+3*i], f[at(f, startOfScan)+5+2*i] = 0, 0
		}
		return f
	},
}

func TestCamerasQuirksChangeNoPixel(t *testing.T) {
	file := frame(t)
	want, err := pixels(file)
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := stdjpeg.Decode(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(want); i += 3 { // the two decoders spread colour differently, so only brightness is compared
		rgb := want[i:][:3]
		brightness := (299*int(rgb[0]) + 587*int(rgb[1]) + 114*int(rgb[2]) + 500) / 1000
		difference := brightness - int(decoded.(*image.YCbCr).YCbCrAt(i/3%165, i/3/165).Y)
		if clipped := slices.Min(rgb) == 0 || slices.Max(rgb) == 255; !clipped && (difference < -2 || difference > 2) {
			t.Fatalf("pixel %d differs by %d from Go's decoder", i/3, difference)
		}
	}
	for name, quirk := range harmlessQuirks {
		if got, err := pixels(quirk(file)); !bytes.Equal(got, want) {
			t.Errorf("%s: the pixels differ (%v)", name, err)
		}
	}
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	file := frame(t)
	half, header := file[:len(file)/2:len(file)/2], at(file, baselineFrame)
	for _, c := range []struct {
		file []byte
		want string
	}{
		{half, "% of it is missing"},
		{append(half, 0xff, endOfImage), "% of it is missing"},
		{append(half, make([]byte, len(file))...), "% of it is missing"},
		{append(half, file...), "% of it is missing"},
		{file[:100], "cut off"},
		{[]byte("\xff\xd8\xff\xd9"), "no frame"},
		{slices.Concat(file[:2], file[header:]), "quantisation table is missing"},
		{overwrite(file, header+1, "\xc9"), "arithmetic-coded"},
		{overwrite(file, header+4, "\x0c"), "12 bits"},
		{overwrite(file, header+5, "\x00\x00"), "no size"},
		{overwrite(file, header+5, "\xff\xff"), "too large"},
	} {
		if _, err := pixels(c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	whole, _ := pixels(file)
	const intact = 3 * 165 * 110 // above the last row of units
	if got, err := pixels(file[:len(file)-40]); err != nil || !bytes.Equal(got[:intact], whole[:intact]) {
		t.Errorf("a frame that lacks its last bytes was not read (%v)", err)
	}
}

func FuzzJPEG(f *testing.F) {
	var small bytes.Buffer
	if err := stdjpeg.Encode(&small, scene(20, 9), nil); err != nil {
		f.Fatal(err)
	}
	file := withoutTables(small.Bytes())
	f.Add(small.Bytes())
	f.Add(insert(insert(file, len(file)-30, "\xff\xd0"), 2, "\xff\xdd\x00\x04\x00\x01"))
	progressive := overwrite(overwrite(file, at(file, startOfScan)+12, "\x00\x01"), at(file, baselineFrame)+1, "\xc2")
	f.Add(insert(progressive, len(progressive)-2,
		"\xff\xda\x00\x08\x01\x01\x00\x01\x3f\x01scan of coefficients\xff\xda\x00\x08\x01\x01\x00\x01\x3f\x10and one more bit of each of them"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if all, err := pixels(file); err == nil && len(all) == 0 {
			t.Error("a picture without pixels got through")
		}
	})
}
