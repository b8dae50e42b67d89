// Tidies a web event, as transforms/enrich does in Rust.
package main

import (
	"strings"

	"rowmill"
)

type event struct {
	EventID    string            `json:"event_id"`
	Time       string            `json:"ts"`
	UserID     uint64            `json:"user_id"`
	SessionID  string            `json:"session_id"`
	Event      string            `json:"event"`
	URL        string            `json:"url"`
	Referrer   *string           `json:"referrer"`
	Country    string            `json:"country"`
	UserAgent  string            `json:"user_agent"`
	DurationMs uint32            `json:"duration_ms"`
	Price      float64           `json:"price"`
	IsMobile   bool              `json:"is_mobile"`
	Tags       []string          `json:"tags"`
	Props      map[string]string `json:"props"`
}

func init() {
	rowmill.Transform(enrich)
}

func enrich(event event, out *rowmill.Rows, _ *rowmill.Message) error {
	event.Country = strings.ToUpper(event.Country)
	event.URL, _, _ = strings.Cut(event.URL, "?")
	event.Price *= 1.2
	event.IsMobile = strings.Contains(event.UserAgent, "Mobile")
	return out.Push(event)
}

func main() {}
