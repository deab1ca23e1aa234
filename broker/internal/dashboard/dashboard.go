// Package dashboard is the page that a tenant gets for each instance. Package sso says who is asking;
// what they may change is decided where the API's requests are.
package dashboard

import (
	"embed"
	"html/template"
	"net/http"

	"github.com/epoq-broker/epoq/broker/internal/archive"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/internal/sso"
	"github.com/epoq-broker/epoq/broker/internal/web"
)

// A Site has what the dashboards call. It must not be copied.
type Site struct {
	Fleet     *fleet.Fleet
	Gate      *sso.Gate
	Instances *instances.Controller
	Runs      runs.Runner
	Brokers   nested.Brokers
	Vaults    *secret.Vaults
	Backups   *archive.Previews

	uncommitted uncommitted
}

var (
	//go:embed pages
	pages embed.FS
	//go:embed pages/dashboard.css
	ownStyle string
	//go:embed pages/dashboard.js
	script string

	// A page holds its style and its script, and so is one request.
	style   = web.Stylesheet + ownStyle
	sources = "img-src data:; connect-src 'self'; form-action 'self'; style-src " + web.Inline(style) + "; script-src " + web.Inline(script)

	instancePage, restorePage, proxyPage, noticePage = parse("instance"), parse("restore"), parse("proxy"), parse("notice")
)

func parse(name string) *template.Template {
	shared := template.Must(template.New("layout.html").Funcs(web.Functions()).Funcs(template.FuncMap{
		"style":  func() template.CSS { return template.CSS(style) },
		"script": func() template.JS { return template.JS(script) },
	}).Parse(web.Parts))
	return template.Must(shared.ParseFS(pages, "pages/layout.html", "pages/backups.html", "pages/"+name+".html"))
}

// Handler serves all that is under fleet.DashboardPath.
func (s *Site) Handler() (http.Handler, error) {
	mux := http.NewServeMux()
	const page = fleet.DashboardPath + "{id}"
	const backup, proxy = page + "/backups/{backup}", page + "/extensions/{extension}"
	mux.HandleFunc("GET "+fleet.CallbackPath, s.finishLogin)
	mux.Handle("GET "+page, s.admitting(s.showInstance))
	mux.Handle("POST "+page, s.admitting(s.act))
	mux.Handle("GET "+backup, s.admitting(s.showRestore))
	mux.Handle("POST "+backup, s.admitting(s.restore))
	mux.Handle("GET "+proxy, s.admitting(s.showProxy))
	mux.Handle("POST "+proxy, s.admitting(s.call))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { noSuchPage.write(w, frame{}) })

	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fromElsewhere.write(w, frame{}) }))
	protected := protection.Handler(mux)
	// Behind a proxy, a request's Host may not be the one that the browser has used.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		web.Guard(w.Header(), sources)
		protected.ServeHTTP(w, r)
	}), protection.AddTrustedOrigin(s.Fleet.Dashboards.URL)
}
