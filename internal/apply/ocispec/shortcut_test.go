package ocispec

import (
	"fmt"
	"strings"
	"testing"

	"accelgate/internal/apply/shortcut"
)

// The wrapper's shortcut cannot import this package, and has its own list of the places where a request can be.
func TestTheShortcutPassesOnNoSpecThatConcernsTheWrapper(t *testing.T) {
	specs := []string{
		fmt.Sprintf(`{"annotations":{%q:"gpu=0"}}`, requestAnnotation),
		fmt.Sprintf(`{"annotations":{%q:"1"}}`, appliedAnnotation),
		fmt.Sprintf(`{"process":{"env":["%sGPU=GPU-1"]}}`, swarmPrefix),
		fmt.Sprintf(`{"mounts":[{"destination":"%s/0","type":"bind","source":"/dev/null"}]}`, RequestDirectory),
		`{"process":{"env":["\u0041CCELGATE_DEVICES=gpu=0"]}}`,
		`{"annotations":{"io.kubernetes.cri.sandbox-uid":"1"}}`,
	}
	for _, variable := range AskingNothing() {
		name, _, _ := strings.Cut(variable, "=")
		specs = append(specs, fmt.Sprintf(`{"process":{"env":["%s=all"]}}`, name))
	}
	for _, text := range specs {
		spec, err := Parse([]byte(text))
		if err != nil || !spec.MayRequest() && !spec.Applied() && spec.Pod().UID == "" {
			t.Errorf("%s is no example: %v", text, err)
		}
		if !shortcut.MayConcern(text) {
			t.Errorf("the shortcut would pass on %s", text)
		}
	}
}
