package yarncontainers

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"runtime"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// registry serves one image, under any name, to one account.
type registry struct{ address, digest string }

func digestOf(content string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))) }

func basic(user, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}

const manifestType = "application/vnd.docker.distribution.manifest.v2+json"

func manifestOf(config string, layers ...string) string {
	blob := func(kind, content string) string {
		return fmt.Sprintf(`{"mediaType": "application/vnd.docker.%s", "size": %d, "digest": %q}`, kind, len(content), digestOf(content))
	}
	var listed []string
	for _, layer := range layers {
		listed = append(listed, blob("image.rootfs.diff.tar.gzip", layer))
	}
	return fmt.Sprintf(`{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`,
		manifestType, blob("container.image.v1+json", config), strings.Join(listed, ","))
}

func startRegistry(t *testing.T, rootfs, user, password string) registry {
	t.Helper()
	layer := testrig.Run(t, "tar", "-C", rootfs, "-c", ".").Must(t) // Docker tells the compression from the bytes
	config := fmt.Sprintf(`{"architecture": %q, "os": "linux", "config": {}, "rootfs": {"type": "layers", "diff_ids": [%q]}}`, runtime.GOARCH, digestOf(layer))
	manifest := manifestOf(config, layer)
	blobs := map[string]string{digestOf(layer): layer, digestOf(config): config}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Basic "+basic(user, password):
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, `{"errors": [{"code": "UNAUTHORIZED", "message": "wrong password"}]}`, http.StatusUnauthorized)
		case strings.Contains(r.URL.Path, "/manifests/"):
			w.Header().Set("Content-Type", manifestType)
			fmt.Fprint(w, manifest)
		default:
			fmt.Fprint(w, blobs[path.Base(r.URL.Path)])
		}
	}))
	t.Cleanup(server.Close)
	return registry{server.Listener.Addr().String(), digestOf(manifest)}
}
