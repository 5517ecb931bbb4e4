package runc

import (
	"io"
	"os"
	"time"
)

// flushTimeout bounds the wait for a pipe that a process outside the container may hold open.
const flushTimeout = 2 * time.Second

// relayOutput returns a pipe that leads to our standard error, and a function that empties it.
// runc gives its standard descriptors to the container's user with chown, so it must never get
// ours: the caller chose them, and could have opened any file that it can read.
func relayOutput() (*os.File, func(), error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(os.Stderr, reader)
		_, _ = io.Copy(io.Discard, reader) // the NodeManager is gone, and the job goes on
	}()
	return writer, func() {
		_ = writer.Close()
		_ = reader.SetReadDeadline(time.Now().Add(flushTimeout))
		<-done
		_ = reader.Close()
	}, nil
}
