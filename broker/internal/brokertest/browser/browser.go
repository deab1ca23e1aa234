// Package browser drives headless Chromium for the tests of the console and the dashboard.
package browser

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

// Screenshots is where Save puts pictures. It is empty unless they are wanted.
var Screenshots = flag.String("screenshots", "", "save pictures of the pages in this `directory`")

// A Tab is the one tab of a browser.
type Tab struct {
	w   *brokertest.World
	ctx context.Context
}

func findChromium(w *brokertest.World) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const advice = "this test needs chromium on PATH; on Debian, apt-get install chromium"
	if os.Getenv("CI") == "true" {
		w.T.Fatal(advice)
	}
	w.T.Skip(advice)
	return ""
}

// Start skips the test with -short, or if there is no Chromium. Any error of a script, and
// anything that a content security policy blocks, fails it.
func Start(w *brokertest.World) Tab {
	if testing.Short() {
		w.T.Skip("a browser is slow")
	}
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(findChromium(w)), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	}
	for _, name := range []string{"disable-quic", "disable-background-networking", "disable-component-update", "disable-sync", "disable-dev-shm-usage"} {
		options = append(options, chromedp.Flag(name, true))
	}
	ctx, stop := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, release := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := Tab{w, ctx}
	complaints := make(chan []string, 1)
	b.Do(chromedp.EmulateViewport(1280, 800))
	messages := chromedp.Console(ctx)
	go func() {
		var errs []string
		for message, err := range messages {
			failed := message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleException
			// A page's own status is for the test to judge.
			if page := strings.HasPrefix(message.Text, "Failed to load resource") && !strings.Contains(message.URL, "/assets/"); err == nil && failed && !page {
				errs = append(errs, message.Text)
			}
		}
		complaints <- errs
	}()
	w.T.Cleanup(func() {
		closeTab()
		release()
		stop()
		if errs := <-complaints; len(errs) > 0 {
			w.T.Errorf("the browser complained: %q", errs)
		}
	})
	return b
}

// Do ends the test if a step fails.
func (b Tab) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.w.T.Helper()
	b.w.Must(chromedp.Do(b.ctx, steps...))
}

// Open loads a page.
func (b Tab) Open(url string) { b.Do(chromedp.Navigate(url)) }

// Press types keys.
func (b Tab) Press(keys string) { b.Do(chromedp.KeyEvent(keys)) }

// Eval is empty while a page is being left.
func (b Tab) Eval(expression string) string {
	text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	return text
}

// Text is what the page shows, or "false" while it loads.
func (b Tab) Text() string {
	return b.Eval(`document.readyState == "complete" && document.body.innerText`)
}

// Sees waits until the page shows a text.
func (b Tab) Sees(text string) {
	b.w.T.Helper()
	b.w.Eventually("the page says "+text, func() bool { return strings.Contains(b.Text(), text) })
}

// Focused returns the name, or else the text, of the element that has the focus.
func (b Tab) Focused() string {
	return b.Eval("document.activeElement.name || document.activeElement.textContent.trim()")
}

// TabTo presses Tab until the element with a name or text has the focus, and shows that.
func (b Tab) TabTo(name string) {
	b.w.T.Helper()
	for range 80 {
		b.Press(kb.Tab)
		if b.Focused() == name {
			b.w.Contains(b.Eval("getComputedStyle(document.activeElement).outlineStyle"), "solid")
			return
		}
	}
	b.w.T.Fatalf("Tab never reaches %q in:\n%s", name, b.Text())
}

// Choose follows a link or presses a button, by keyboard.
func (b Tab) Choose(name string) {
	b.w.T.Helper()
	b.TabTo(name)
	b.Press(kb.Enter)
}

// Inspect checks that the page fits a desk and a phone, that its fields have labels and
// that no text has become an element. It saves a picture at both sizes.
func (b Tab) Inspect(name string) {
	b.w.T.Helper()
	b.save(name)
	for _, width := range []int64{1280, 900, 320} {
		b.Do(chromedp.EmulateViewport(width, 800))
		if overflow := b.Eval("document.documentElement.scrollWidth - document.documentElement.clientWidth"); overflow != "0" {
			b.w.T.Errorf("at %d pixels %s scrolls sideways by %s", width, name, overflow)
		}
	}
	b.save(name + "-narrow")
	b.Do(chromedp.EmulateViewport(1280, 800))
	if wrong := b.Eval(`document.querySelectorAll("main img, main script").length + " " + [...document.querySelectorAll("input, select, textarea")].filter(e => e.labels?.length === 0).length`); wrong != "0 0" {
		b.w.T.Errorf("%s: tenants' elements, and fields without a label: %s", name, wrong)
	}
}

func (b Tab) save(name string) {
	if *Screenshots != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		b.w.Must(err)
		b.w.Must(os.WriteFile(filepath.Join(*Screenshots, name+".png"), picture, 0o644))
	}
}

// Prefer chooses the colour scheme "light" or "dark".
func (b Tab) Prefer(scheme string) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	b.w.Must(err)
}

// LiveIn sets the reader's time zone.
func (b Tab) LiveIn(zone string) {
	_, err := chromedp.Call(b.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: zone})
	b.w.Must(err)
}

// AllowScripts turns the pages' own JavaScript on or off.
func (b Tab) AllowScripts(allow bool) {
	_, err := chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: !allow})
	b.w.Must(err)
}
