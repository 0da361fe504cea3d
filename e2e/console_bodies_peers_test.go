//go:build peers

package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"net/http"
	"strings"
	"testing"
)

// leaf is a green disc on a brown ground.
func leaf() image.Image {
	picture := image.NewPaletted(image.Rect(0, 0, 640, 480), color.Palette{color.RGBA{110, 75, 40, 255}, color.RGBA{40, 160, 60, 255}})
	for y := range 480 {
		for x := range 640 {
			if (x-320)*(x-320)+3*(y-240)*(y-240) < 250*250 {
				picture.SetColorIndex(x, y, 1)
			}
		}
	}
	return picture
}

const (
	oddJSON = `{"z":12345678901234567890123,"10":1.10,"9":1e2,"valve":"3","v\u0061lve":"4","note":"<b>a\"}</b>","none":{},"list":[[],null]}`
	// A farmer, a heart and Scotland's flag are emoji. After them come a joiner, a tag and a selector that are part of none.
	farmer, heart, saltire = "👩\u200d🌾", "❤\ufe0f", "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
	oddText                = "Dear " + farmer + heart + saltire + ",\r\nad\u200dmin 🏴\U000e0061\U000e007f x\ufe0f \u202etxt.exe over\rwrite\r\n"
)

// sampleFiles are what the task of the test below fetches, to attach and to post.
func sampleFiles(t *testing.T) map[string][]byte {
	var asJPEG, asPNG, asGIF bytes.Buffer
	must(t, jpeg.Encode(&asJPEG, leaf(), nil))
	must(t, png.Encode(&asPNG, leaf()))
	must(t, gif.Encode(&asGIF, leaf(), nil))
	huge := bytes.Clone(asPNG.Bytes())
	binary.BigEndian.PutUint64(huge[16:], 30000<<32|30000)
	var readings []string
	for i := range 7000 {
		readings = append(readings, fmt.Sprintf(`{"sensor":"bed-%d","unit":"°C","values":[21.50,%d]}`, i, i))
	}
	return map[string][]byte{
		"leaf.jpg": asJPEG.Bytes(), "png.txt": asPNG.Bytes(), "leaf.gif": asGIF.Bytes(), "huge.png": huge, "cut.jpg": asJPEG.Bytes()[:200],
		"svg.jpg":  []byte(`<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><text>drawn</text></svg>`),
		"odd.json": []byte(oddJSON), "odd.txt": []byte(oddText), "deep.json": []byte(strings.Repeat("[", 2000) + strings.Repeat("]", 2000)),
		"large.json": []byte(`{"readings":[` + strings.Join(readings, ",") + `],"blob":"` + strings.Repeat("A", 9000) + `","last":"the end"}`),
	}
}

const bodiesTask = `name: greenhouse
grants: [{read: "https://a.test/**"}, {write: "https://a.test/**"}, {write: "mqtt://farm/**"}]
steps:
  - run: |
      curl -fsS --remote-name-all 'https://a.test/{leaf.jpg,png.txt,leaf.gif,huge.png,cut.jpg,svg.jpg,odd.json,odd.txt,deep.json,large.json}'
      ask='-fsS -o /dev/null -H Prefer:respond-async'
      curl $ask --data-binary @leaf.jpg -H 'X-Note: <a&b>' 'https://a.test/posted?a=1&b=2' \
        --next $ask -F caption=mildew -F photo=@leaf.jpg https://a.test/form \
        --next $ask --data-binary @svg.jpg -H Content-Type:image/jpeg https://a.test/vector \
        --next $ask --data-binary @odd.json https://a.test/odd \
        --next $ask --data-binary @odd.json http://mqtt.hutch/farm/valves \
        --next $ask --data-binary @large.json https://a.test/large \
        --next $ask --data-binary @deep.json https://a.test/deep \
        --next $ask --data-binary @odd.txt https://a.test/letter
      hutch-guest attach leaf.jpg png.txt leaf.gif huge.png cut.jpg svg.jpg
      curl $ask -d spray https://a.test/attached
`

// openProposal goes to the page of the proposal whose URL has a text.
func (b *browser) openProposal(all []proposal, part string) {
	b.t.Helper()
	for _, p := range all {
		if strings.Contains(p.URL, part) {
			b.eval(`location.hash = "#/inbox?id=%s"`, p.ID)
			b.await(p.ID)
			return
		}
	}
	b.t.Fatalf("no proposal is for %s: %+v", part, all)
}

// leaves counts the pictures, among those marked as the task's own, that are green in the middle.
const leaves = `[...document.querySelectorAll(".own canvas")].filter((c) => c.checkVisibility())
	.map((c) => c.getContext("2d").getImageData(320, 240, 1, 1).data).filter(([red, green]) => red < 70 && green > 130).length`

func TestPeerTheConsoleShowsPicturesAndJSON(t *testing.T) {
	eachBrowser(t, func(t *testing.T) {
		files := sampleFiles(t)
		u := newUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(files[r.URL.Path[1:]]) }), "a.test")
		n := newNode(t, fmt.Sprintf("name: pi\nbrokers: {farm: {url: 'mqtt://%s'}}\n", u.address)+u.hosts) // nothing is approved, so it is never dialled
		n.ok("run", n.file("task.yaml", bodiesTask))
		b, all := newBrowser(t), n.proposals()
		b.open(n.ok("console"))
		b.await("greenhouse")

		b.openProposal(all, "/attached")
		b.awaitValue(leaves, "3")
		b.await("the task's own word", "JPEG, 640 × 480", "PNG, 640 × 480", "GIF, 640 × 480", "PNG, 30,000 × 30,000: that is too large to show")
		b.press("svg.jpg")
		b.await("<text>drawn</text>")
		b.look("attached")
		b.openProposal(all, "/posted")
		b.awaitValue(leaves, "1")
		b.await("The task's own picture", "all of it is sent")
		b.lacks("ff d8 ff")
		b.look("posted")
		b.press("The bytes")
		b.await("ff d8 ff")
		b.openProposal(all, "/form")
		b.awaitValue(leaves, "1")
		b.await("Field caption", "mildew", "file leaf.jpg")
		b.look("form")
		b.openProposal(all, "/vector")
		b.await("<text>drawn</text>")
		equal(t, "pictures of an SVG", b.eval(`document.querySelectorAll("main :is(canvas, img, svg)").length`), "0")

		// Only the browser can make a WebP. Its three kinds have headers of their own.
		equal(t, "sizes of WebP", b.eval(`import("./picture.js").then(({ readPicture }) =>
			Promise.all([[1, "red"], [0.5, "red"], [0.5, "#f008"]].map(async ([quality, fill]) => {
			const canvas = new OffscreenCanvas(300, 200);
			Object.assign(canvas.getContext("2d"), { fillStyle: fill }).fillRect(0, 0, 300, 200);
			const { format, width, height } = readPicture(new Uint8Array(await (await canvas.convertToBlob({ type: "image/webp", quality })).arrayBuffer()));
			return format + width + "x" + height;
		})))`), "WebP300x200,WebP300x200,WebP300x200")
		contains(t, b.eval(`Promise.all([import("./content.js"), import("./api.js")]).then(async ([{ fetchBody }, { get }]) =>
			fetchBody({ id: %q }, (await get("proposal", { id: %q })).proposal).catch((error) => error.message))`,
			all[0].ID, all[1].ID), "does not have the digest")

		const lines = `[...document.querySelectorAll(".json .row")].map((row) => row.textContent).join("|")`
		for _, url := range []string{"/odd", "mqtt://"} {
			b.openProposal(all, url)
			b.await("It repeats 1 key")
			equal(t, "the lines", b.eval(lines),
				`{|"z": 12345678901234567890123,|"10": 1.10,|"9": 1e2,|"valve": "3",|"v\u0061lve": "4",|`+
					`"note": "<b>a\"}</b>",|"none": {},|"list": [|[],|null|]|}`)
			b.lacks(oddJSON, "Parts are folded")
			b.look("json-" + strings.Trim(url, "/:"))
			b.press("Exact bytes")
			b.await(oddJSON)
		}
		b.await("Topic: valves")

		b.openProposal(all, "/large")
		b.await(`"last": "the end"`, "Parts are folded", "That is the whole body", "more items", "8,902 more characters")
		equal(t, "the page is a few screens long", b.eval("document.documentElement.scrollHeight < 3000"), "true")
		b.lacks("This is not all of it", `"bed-9"`)
		b.look("json-large")
		b.press("more items")
		b.await(`"bed-9"`)
		b.press("Exact bytes")
		b.press("Show the other")
		equal(t, "the exact bytes", b.eval(`document.querySelector("pre.preview").textContent`), string(files["large.json"]))
		b.openProposal(all, "/deep")
		b.await("Parts are folded")
		b.look("json-deep")

		b.openProposal(all, "/letter")
		b.await("Its lines end in CRLF")
		equal(t, "the text", b.eval(`document.querySelector("pre.preview").textContent`),
			"Dear "+farmer+heart+saltire+",\r\n"+`ad\u{200d}min 🏴\u{e0061}\u{e007f} x\u{fe0f} \u{202e}txt.exe over\u{d}write`+"\r\n")
		b.look("text")

		// Whatever a task writes, a page has only so many elements and pixels.
		equal(t, "marks and characters", b.eval(`import("./dom.js").then(({ h }) => h("pre", "a\x01".repeat(5000)))
			.then((text) => [text.childElementCount, text.textContent === "a\\u{1}".repeat(5000)])`), "1000,true")
		equal(t, "pictures that wait for a tap", b.eval(`import("./picture.js").then(({ pictureView }) => ((signal) => Array.from({ length: 20 },
			() => pictureView({ format: "PNG", width: 2000, height: 2000 }, signal)))(AbortSignal.abort())
			.filter((figure) => figure.querySelector("button")).length)`), "6")
		equal(t, "members of a review", b.eval(`import("./group.js").then(({ thatFit }) => [[1, 9000], [1, 2000], [9, 2000], [9, 9]].map(([kinds, lines]) =>
			thatFit(Array.from({ length: 9 }, (_, i) => ({ page: { proposal: { digest: i %% kinds, preview: "\n".repeat(lines) } } }))).length))`), "1,9,2,9")
		equal(t, "previews with a warning", b.eval(`import("./preview.js").then(({ preview }) =>
			["[a part of the pack is not shown: x]", "    [cut: x]", "[1] not shown"]
			.map((text) => preview({ proposal: { url: "", preview: "git\n" + text } }).innerText.includes("This is not all of it")))`), "true,true,false")
	})
}
