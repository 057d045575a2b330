// Package control is the agent's root-only socket, over which commands read JSON.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"
)

// DefaultSocket is where the agent listens, on the host and in its pod.
const DefaultSocket = "/run/stowage/" + SocketName

// SocketName is the socket's name in the agent's run folder.
const SocketName = "agent.sock"

const timeout = 30 * time.Second

// Listen replaces the socket at path by one that only its owner can use.
func Listen(ctx context.Context, path string) (net.Listener, error) {
	// Linux gives the file the mode that the socket has when it is bound, so it is never open to others.
	private := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		var unchanged error
		err := socket.Control(func(fd uintptr) { unchanged = syscall.Fchmod(int(fd), 0o600) })
		return errors.Join(err, unchanged)
	}}
	_ = os.Remove(path) // one that stays fails the next call
	listener, err := private.Listen(ctx, "unix", path)
	if err != nil {
		return nil, fmt.Errorf("make control socket: %w", err)
	}
	listener.(*net.UnixListener).SetUnlinkOnClose(false)
	return listener, nil
}

// Handle serves the answers of get as JSON at route.
func Handle[T any](mux *http.ServeMux, route string, get func(context.Context) (T, error)) {
	mux.HandleFunc("GET "+route, func(w http.ResponseWriter, r *http.Request) {
		answer, err := get(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // fails only when the caller has gone
	})
}

// maxAnswerBytes is many times the status of the fullest node.
const maxAnswerBytes = 32 << 20

// Get asks the agent at socket for route.
func Get[T any](ctx context.Context, socket, route string) (answer T, err error) {
	client := http.Client{Timeout: timeout, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://agent"+route, nil)
	if err != nil {
		return answer, err
	}
	reply, err := client.Do(request)
	if errors.Is(err, fs.ErrPermission) {
		return answer, fmt.Errorf("only root may use %s; run this with sudo", socket)
	}
	if err != nil {
		return answer, fmt.Errorf("no agent answers at %s; run this on its node as root, or with kubectl exec in its pod: %w", socket, errors.Unwrap(err))
	}
	defer func() { err = errors.Join(err, reply.Body.Close()) }()
	if reply.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(reply.Body, 4096)) // any part of it helps
		return answer, fmt.Errorf("the agent says: %s", strings.TrimSpace(string(text)))
	}
	body := &io.LimitedReader{R: reply.Body, N: maxAnswerBytes}
	if err := json.NewDecoder(body).Decode(&answer); err != nil && body.N == 0 {
		return answer, fmt.Errorf("the answer is larger than %d MiB; check that %s is the agent's socket", maxAnswerBytes>>20, socket)
	} else if err != nil {
		return answer, fmt.Errorf("read the agent's answer: %w", err)
	}
	return answer, nil
}
