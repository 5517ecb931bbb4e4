// Package kubernetes tests accelgate-dra and the wrapper under a real API server, scheduler and kubelet.
package kubernetes
