# From the repository's root:
#
#   docker build -f docs/examples/deploy/Dockerfile --build-arg VERSION=1.0.0 -t epoq:1.0.0 .
#
# The image has no git program, so the repositories must be HTTP or SSH remotes.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY broker broker
COPY cmd cmd
COPY completion completion
COPY docs/examples docs/examples
COPY gitstore gitstore
COPY operators operators
COPY templates templates
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /epoq ./cmd/epoq

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /epoq /epoq
USER 65532:65532
ENV PORT=8080
# For a container of 512 MB.
ENV GOMEMLIMIT=340MiB
EXPOSE 8080
ENTRYPOINT ["/epoq"]
CMD ["serve", "--config", "/etc/epoq/epoq.yml"]
