package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/config"
)

// drainTimeout is longer than any request may take.
const drainTimeout = 50 * time.Second

func (c *cli) serveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Run the broker, and the pipeline too when pipeline.kind is builtin",
		Long: `Run the broker, and the pipeline too when pipeline.kind is builtin.

It serves on the configuration's "listen", and reads that file only at start.
Any number of replicas may run on the same repositories. On SIGTERM the broker
answers the requests that it has taken, and leaves the rest of the work in git.`,
		Example: "  epoq serve --config /etc/epoq/epoq.yml",
		Args:    takes(),
		RunE: c.runs(func(ctx context.Context, _ []string) error {
			s, err := openSystem(c.configPath, c.stderr, slog.LevelDebug)
			if err == nil {
				err = s.checkServable()
			}
			if err != nil {
				return err
			}
			listener, err := net.Listen("tcp", s.config.Listen)
			if err != nil {
				return s.config.Errorf("listen", "%w", err)
			}
			return s.serve(ctx, listener)
		}),
	}
}

func (s *system) deploys() bool {
	return s.config.Pipeline.Kind == config.Builtin && !s.config.ReadOnly
}

func (s *system) checkServable() error {
	if err := s.config.CheckAuth(); err != nil || !s.deploys() {
		return err
	}
	return s.requireAddresses(s.directors, "for the built-in pipeline: add its url, ca_cert, client and client_secret, or set pipeline.kind to external")
}

// serve runs the broker until ctx ends, and then until its requests are answered.
func (s *system) serve(ctx context.Context, listener net.Listener) error {
	loops := append(s.healthChecks(s.directors), s.broker.Run)
	if s.deploys() {
		for _, d := range s.directors {
			loops = append(loops, d.pipeline.Run)
		}
	}
	defer s.start(context.WithoutCancel(ctx), loops...)()
	server := &http.Server{
		Handler:           s.broker,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       20 * time.Second,
		WriteTimeout:      time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    256 << 10,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	if s.tls != nil {
		listener = tls.NewListener(listener, s.tls)
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	s.log.Info("listening", "address", listener.Addr().String(), "tls", s.tls != nil, "pipeline", s.config.Pipeline.Kind, "read_only", s.config.ReadOnly, "version", currentVersion())
	select {
	case err := <-failed:
		return fmt.Errorf("serving: %w", err)
	case <-ctx.Done():
	}
	s.log.Info("stopping")
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err := server.Shutdown(drain); err != nil {
		return fmt.Errorf("waiting for the last requests: %w", err)
	}
	return nil
}
