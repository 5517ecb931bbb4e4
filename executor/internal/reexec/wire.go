package reexec

import (
	"encoding/json"
	"io"

	"accelgate/executor/internal/account"
)

// wireProgram carries strings as bytes, because JSON would alter a path or environment variable that is not UTF-8.
type wireProgram struct {
	As    account.Identity
	Dir   []byte
	Args  [][]byte
	Env   [][]byte
	Umask int
}

func (p Program) encode() []byte {
	wire := wireProgram{p.As, []byte(p.Dir), convert[[]byte](p.Args), convert[[]byte](p.Env), p.Umask}
	encoded, _ := json.Marshal(wire) // cannot fail
	return encoded
}

func decodeProgram(from io.Reader) (Program, error) {
	var w wireProgram
	err := json.NewDecoder(from).Decode(&w)
	return Program{w.As, string(w.Dir), convert[string](w.Args), convert[string](w.Env), w.Umask}, err
}

func convert[To, From string | []byte](list []From) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = To(item)
	}
	return converted
}
